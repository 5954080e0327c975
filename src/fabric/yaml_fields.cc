// Checks the keys and types of a YAML tree, and says what was expected instead.
#include "fabric/yaml_fields.h"

#include <algorithm>
#include <sstream>

#include <fmt/core.h>

#include "fabric/spelling.h"

namespace hicain::fabric::yaml {

using Kind = Value::Kind;

const std::string& Field::text() const {
  if (is(Kind::kNothing)) refuse(fmt::format("'{}' has no value; give it one, or remove it", name));
  if (!is(Kind::kText)) {
    refuse(fmt::format("'{}' takes a single value, not {}; check its spelling and the indentation below it",
                       name, is(Kind::kList) ? "a list" : "settings"));
  }
  return value->text;
}

bool Field::is_number() const {
  return is(Kind::kText) && !value->text.empty() &&
         std::isalpha(static_cast<unsigned char>(value->text[0])) == 0;
}

uint64_t Field::number(uint64_t lowest, uint64_t highest) const {
  const auto number = parse_number(text());
  if (!number || *number < lowest || *number > highest) {
    refuse(fmt::format("'{}' cannot be {}; give a whole number from {} to {}", name, quote(text()), lowest,
                       highest));
  }
  return *number;
}

bool Field::boolean() const {
  const std::string word = lower_case(text());
  for (const char* yes : {"true", "yes", "y", "on", "enabled", "1"}) {
    if (word == yes) return true;
  }
  for (const char* no : {"false", "no", "n", "off", "disabled", "0"}) {
    if (word == no) return false;
  }
  refuse(fmt::format("'{}' cannot be {}; write true or false", name, quote(text())));
}

std::vector<Field> Field::items() const {
  if (value == nullptr || is(Kind::kNothing)) return {};
  if (!is(Kind::kList)) return {*this};
  std::vector<Field> items;
  items.reserve(value->entries.size());
  for (const Value::Entry& entry : value->entries) items.push_back({entry.value.get(), name});
  return items;
}

Fields::Fields(const Field& field, std::initializer_list<std::string_view> known,
               std::span<const std::string_view> more)
    : whole_(field) {
  if (!field || field.is(Kind::kNothing)) return;
  std::vector<std::string> keys;
  std::map<std::string, std::string> spellings;
  std::vector<std::string_view> all(known);
  all.insert(all.end(), more.begin(), more.end());
  for (const std::string_view names : all) {
    keys.emplace_back(names.substr(0, names.find(' ')));
    std::istringstream words{std::string(names)};
    for (std::string word; words >> word;) spellings[word] = keys.back();
  }
  if (!field.is(Kind::kMap)) {
    field.refuse(
        fmt::format("{} takes settings, not {}; write them as '{}: VALUE', with a space after the ':'",
                    field.name, field.is(Kind::kList) ? "a list" : quote(field.text()), keys.front()));
  }
  for (const auto& [key, value] : field.value->entries) {
    const auto spelling = spellings.find(keyword(key->text));
    if (spelling == spellings.end()) {
      throw Mistake(key->line, fmt::format("{} has no setting {}; {}", field.name, quote(key->text),
                                           suggest(key->text, keys)));
    }
    if (const auto [earlier, fresh] = values_.emplace(spelling->second, value.get()); !fresh) {
      throw Mistake(key->line, fmt::format("'{}' is set on line {} already; keep one of the two",
                                           spelling->second, earlier->second->line));
    }
  }
}

Field Fields::operator[](const std::string& key) const {
  const auto found = values_.find(key);
  return {found == values_.end() ? nullptr : found->second, key};
}

Field Fields::required(const std::string& key) const {
  if (!values_.contains(key)) whole_.refuse(fmt::format("{} lacks '{}'; add it", whole_.name, key));
  return (*this)[key];
}

std::vector<Named> named_items(const Field& field) {
  std::vector<Named> named;
  for (const Field& item : field.items()) {
    if (!item.is(Kind::kMap)) {
      named.push_back({.name = item});
      continue;
    }
    const auto& entries = item.value->entries;
    const auto name =
        std::ranges::find(entries, "name", [](const auto& entry) { return keyword(entry.key->text); });
    if (name != entries.end()) {
      const Field text{name->value.get(), "name"};
      named.push_back({.name = text, .settings = {item.value, quote(text.text())}});
      continue;
    }
    for (const auto& [key, value] : entries) {
      named.push_back({.name = {key.get(), field.name}, .settings = {value.get(), quote(key->text)}});
    }
  }
  return named;
}

}  // namespace hicain::fabric::yaml
