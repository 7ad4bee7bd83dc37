#include "core/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/digest.h"
#include "core/error.h"
#include "core/text.h"
#include "core/units.h"

namespace tidemark {

Setting::Setting(std::string key, std::string path, std::string origin, Content content)
    : key_{std::move(key)},
      path_{std::move(path)},
      origin_{std::move(origin)},
      content_{std::move(content)} {}

void Setting::reject(std::string_view problem, std::string_view fix) const {
  throw UsageError{fmt::format("{} {}", place(), problem), fix};
}

template <typename T>
const T& Setting::as(std::string_view expected) const {
  const T* const value = std::get_if<T>(&content_);
  if (value == nullptr) reject("has the wrong type", fmt::format("write {}", expected));
  return *value;
}

const std::vector<Setting>& Setting::members() const {
  return as<Section>(fmt::format("a section, as in [{}]", path_)).members;
}

const Setting* Setting::find(std::string_view key) const {
  const auto found = std::ranges::find(members(), key, &Setting::key);
  return found == members().end() ? nullptr : &*found;
}

void Setting::allow_only(const std::vector<std::string_view>& keys) const {
  for (const Setting& member : members()) {
    if (std::ranges::find(keys, member.key_) != keys.end()) continue;
    member.reject("is an unknown key",
                  fmt::format("did you mean \"{}\"? The keys here are {}",
                              nearest(ascii_lower(member.key_), keys), fmt::join(keys, ", ")));
  }
}

Setting& Setting::set(std::string key, std::string origin, Content content) {
  std::string path = path_.empty() ? key : path_ + '.' + key;
  const bool replaces = find(key) != nullptr;
  auto& members = std::get<Section>(content_).members;
  Setting& member = replaces ? *std::ranges::find(members, key, &Setting::key)
                             : members.emplace_back(key, "", "", Section{});
  member = {std::move(key), std::move(path), std::move(origin), std::move(content)};
  return member;
}

Setting& Setting::section(std::string key) {
  if (find(key) == nullptr) return set(std::move(key), origin_, Section{});
  return *std::ranges::find(std::get<Section>(content_).members, key, &Setting::key);
}

const Setting::List& Setting::list() const { return as<List>(R"(a list, as in ["a", "b"])"); }

const std::string& Setting::string() const { return as<std::string>("a string in quotes"); }

const std::string& Setting::nonempty_string() const {
  if (string().empty()) reject("is empty", "give it a value, or remove it");
  return string();
}

std::string Setting::scalar() const {
  if (const auto* const number = std::get_if<std::int64_t>(&content_))
    return std::to_string(*number);
  if (const auto* const flag = std::get_if<bool>(&content_)) return *flag ? "true" : "false";
  return string();
}

std::vector<std::pair<std::string, const Setting*>> Setting::leaves() const {
  std::vector<std::pair<std::string, const Setting*>> found;
  for (const Setting& member : members()) {
    if (!member.is_section()) {
      found.emplace_back(member.key_, &member);
      continue;
    }
    for (const auto& [name, leaf] : member.leaves())
      found.emplace_back(member.key_ + '.' + name, leaf);
  }
  return found;
}

bool Setting::boolean() const { return as<bool>("true or false, without quotes"); }

std::size_t Setting::count(std::size_t least, std::size_t most) const {
  const std::int64_t value = as<std::int64_t>("a whole number, without quotes");
  if (std::cmp_less(value, least) || std::cmp_greater(value, most)) {
    reject("is out of range", fmt::format("choose from {} to {}", least, most));
  }
  return static_cast<std::size_t>(value);
}

std::uint64_t Setting::size(std::uint64_t least, std::uint64_t most) const {
  constexpr std::string_view kForm = "a size with its unit, as in \"4MiB\"";
  const auto bytes = parse_size(as<std::string>(kForm));
  if (!bytes) reject("is not a size", fmt::format("write {} (B, KiB, MiB, GiB, TiB)", kForm));
  if (*bytes < least || *bytes > most) {
    reject("is out of range",
           fmt::format("choose from {} to {}", size_text(least), size_text(most)));
  }
  return *bytes;
}

Duration Setting::duration(Duration least) const {
  constexpr std::string_view kForm = "a duration with its unit, as in \"50ms\"";
  const auto value = parse_duration(as<std::string>(kForm));
  if (!value) reject("is not a duration", fmt::format("write {} (ms, s, m, h, d)", kForm));
  if (*value < least) {
    reject("is too short", fmt::format("choose {} or more", duration_text(least)));
  }
  return *value;
}

std::size_t Setting::one_of(const std::vector<std::string_view>& words) const {
  const auto found = std::ranges::find(words, string());
  if (found == words.end()) {
    reject("has an unknown value", fmt::format("write \"{}\"", fmt::join(words, "\" or \"")));
  }
  return static_cast<std::size_t>(found - words.begin());
}

void Setting::set_naming(const Naming& naming) {
  naming_ = naming;
  auto* const section = std::get_if<Section>(&content_);
  List* const below = section != nullptr ? &section->members : std::get_if<List>(&content_);
  for (std::size_t i = 0; below != nullptr && i < below->size(); ++i)
    (*below)[i].set_naming(naming);
}

std::string Setting::digest() const {
  std::vector<std::string> parts;
  if (is_section()) {
    for (const Setting& member : members()) parts.push_back(sha256(member.key_) + member.digest());
    std::ranges::sort(parts);
  } else if (is_list()) {
    for (const Setting& item : list()) parts.push_back(item.digest());
  } else if (!std::holds_alternative<std::monostate>(content_)) {
    parts.push_back(scalar());
  }
  return sha256(std::to_string(content_.index()) + join(parts));
}

}  // namespace tidemark
