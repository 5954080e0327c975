#include "subnet/query.h"

#include <algorithm>

namespace hicain::subnet {

using namespace wire;

Query::Query(const Mad& request, const EndPort& requester, std::span<const Field> components,
             size_t record_size)
    : request_(request),
      requester_(requester),
      components_(components),
      record_size_(record_size),
      mask_(request.get(sa::kComponents)),
      wanted_(request.part<Record>(sa::kData)) {}

uint64_t Query::bit_of(Field field) const {
  const auto found = std::ranges::find(components_, field);
  return found == components_.end() ? 0 : uint64_t{1} << (found - components_.begin());
}

bool Query::names(Field field) const {
  return (mask_ & bit_of(field)) != 0;
}

bool Query::names_all(std::initializer_list<Field> fields) const {
  return std::ranges::all_of(fields, [&](Field field) { return names(field); });
}

void Query::ignore(Field field) {
  mask_ &= ~bit_of(field);
}

bool Query::agrees_in(const Record& record, Field field) const {
  if (!names(field)) return true;
  return field.width > 64 ? std::ranges::equal(record.view(field), wanted_.view(field))
                          : record.get(field) == wanted_.get(field);
}

bool Query::agrees(const Record& record, std::initializer_list<Field> fields) const {
  return std::ranges::all_of(fields, [&](Field field) { return agrees_in(record, field); });
}

bool Query::allows(Selected selected, Scale scale, uint8_t value) const {
  if (!names(selected.value)) return true;
  // A value that is not on the scale counts as beyond it.
  const auto asked = std::ranges::find(scale, wanted_.get(selected.value));
  const auto offered = std::ranges::find(scale, value);
  switch (names(selected.selector) ? wanted_.get<sa::Selector>(selected.selector) : sa::kExactly) {
    case sa::kGreater: return offered > asked;
    case sa::kLess: return offered < asked;
    case sa::kExactly: return offered == asked;
    default: return true;
  }
}

bool Query::choose(Selected selected, Scale scale, Record& record) const {
  const auto best = std::find_if(scale.rbegin(), scale.rend(),
                                 [&](uint8_t value) { return allows(selected, scale, value); });
  if (best == scale.rend()) return false;
  record.set(selected.selector, sa::kExactly);
  record.set(selected.value, *best);
  return true;
}

void Query::copy_named(std::initializer_list<Field> fields, Record& record) const {
  for (const Field field : fields) {
    if (names(field)) record.set(field, wanted_.get(field));
  }
}

void Query::add(const Record& record) {
  if (!overflowed()) answer_.insert(answer_.end(), record.bytes.begin(), record.bytes.begin() + record_size_);
}

void Query::offer(const Record& record) {
  if (std::ranges::all_of(components_, [&](Field field) { return agrees_in(record, field); })) add(record);
}

}  // namespace hicain::subnet
