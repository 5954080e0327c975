#include "wire/mad.h"

namespace hicain::wire {
namespace {

// The bytes that hold a field, and how many bits of the last come after it.
struct Place {
  explicit Place(Field field)
      : first(field.offset / 8),
        end((field.offset + field.width + 7) / 8),
        shift(end * 8 - field.offset - field.width) {}

  [[nodiscard]] uint64_t load(std::span<const uint8_t> bytes) const {
    uint64_t word = 0;
    for (size_t at = first; at < end; ++at) word = word << 8 | bytes[at];
    return word;
  }

  size_t first;
  size_t end;
  unsigned shift;
};

}  // namespace

uint64_t get_field(std::span<const uint8_t> bytes, Field field) {
  const Place place(field);
  return place.load(bytes) >> place.shift & field.max();
}

void set_field(std::span<uint8_t> bytes, Field field, uint64_t value) {
  const Place place(field);
  uint64_t word = (place.load(bytes) & ~(field.max() << place.shift)) | (value & field.max()) << place.shift;
  for (size_t at = place.end; at > place.first; word >>= 8) bytes[--at] = word;
}

Mad Mad::request(MadClass of_class, Method method, uint16_t attribute, uint32_t modifier) {
  Mad made;
  made.set(mad::kBaseVersion, 1);
  made.set(mad::kClass, of_class);
  made.set(mad::kClassVersion, of_class == MadClass::kAdministration ? 2 : 1);
  made.set(mad::kMethod, method);
  made.set(mad::kAttribute, attribute);
  made.set(mad::kModifier, modifier);
  return made;
}

void Mad::respond(MadStatus status) {
  if (method() == Method::kSet) set(mad::kMethod, Method::kGet);
  set(mad::kIsResponse, true);
  set(mad::kStatus, status);
  set(smp::kReturning, mad_class() == MadClass::kDirectedRoute);
}

}  // namespace hicain::wire
