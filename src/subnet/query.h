// A request to the subnet administrator, and the records that answer it.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "subnet/topology.h"
#include "wire/admin_records.h"

namespace hicain::subnet {

// What a path or a group offers, from the least to the best that the subnet has.
using Scale = std::span<const uint8_t>;
inline constexpr auto kMtus = std::to_array<uint8_t>({1, 2, 3, 4, 5});
inline constexpr auto kRates =
    std::to_array<uint8_t>({2, 5, 3, 11, 6, 15, 19, 4, 7, 20, 12, 8, 9, kRate100Gbps});
// The last is about a quarter of a second, as Linux assumes of RoCE. Transport timeouts follow from it.
inline constexpr auto kLifetimes =
    std::to_array<uint8_t>({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16});

class Query {
 public:
  // An answer is held in memory until it has been sent.
  static constexpr size_t kMaxAnswerBytes = size_t{4} << 20;

  Query(const wire::Mad& request, const EndPort& requester, std::span<const wire::Field> components,
        size_t record_size);

  [[nodiscard]] const wire::Mad& request() const { return request_; }
  [[nodiscard]] const EndPort& requester() const { return requester_; }
  [[nodiscard]] const wire::Record& wanted() const { return wanted_; }
  [[nodiscard]] bool names(wire::Field field) const;
  [[nodiscard]] bool names_all(std::initializer_list<wire::Field> fields) const;
  // Whether it names a component that the record's list lacks.
  [[nodiscard]] bool names_unknown() const { return mask_ >> components_.size() != 0; }
  // Treats the component as not named from now on.
  void ignore(wire::Field field);

  // Whether the record has the wanted value in each of these that is named.
  [[nodiscard]] bool agrees(const wire::Record& record, std::initializer_list<wire::Field> fields) const;
  [[nodiscard]] bool allows(wire::Selected selected, Scale scale, uint8_t value) const;
  // Gives the record the best value that the query allows. False if there is none.
  bool choose(wire::Selected selected, Scale scale, wire::Record& record) const;
  // Gives the record the wanted value of each of these that is named.
  void copy_named(std::initializer_list<wire::Field> fields, wire::Record& record) const;

  void add(const wire::Record& record);
  // Adds the record if it agrees in every component that is named.
  void offer(const wire::Record& record);
  [[nodiscard]] bool overflowed() const { return answer_.size() > kMaxAnswerBytes; }
  std::vector<uint8_t> take_answer() { return std::move(answer_); }

 private:
  [[nodiscard]] uint64_t bit_of(wire::Field field) const;
  [[nodiscard]] bool agrees_in(const wire::Record& record, wire::Field field) const;

  const wire::Mad& request_;
  const EndPort& requester_;
  std::span<const wire::Field> components_;
  size_t record_size_;
  uint64_t mask_;
  wire::Record wanted_;
  std::vector<uint8_t> answer_;
};

}  // namespace hicain::subnet
