#include "cli/init/sensitive_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "core/numbers.h"
#include "core/text.h"
#include "os/json_depth.h"

namespace tidemark::init {
namespace {

constexpr std::array kSensitiveWords{
    "password",   "passwd",      "pwd",      "passphrase",  "secret",      "token",
    "credential", "salt",        "otp",      "totp",        "apikey",      "api key",
    "access key", "private key", "ssn",      "passport",    "tax id",      "national id",
    "iban",       "cvv",         "cvc",      "credit card", "card number", "account number",
    "email",      "e mail",      "phone",    "telephone",   "mobile",      "address",
    "dob",        "birth",       "birthday", "birthdate",   "salary",      "social security"};
// A name that ends in one of these says something about the value, and does not hold it.
constexpr std::array kHarmlessEndings{" id ", " at ", " count ", " type ", " verified "};

bool is_upper_case(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lower_case(char c) { return c >= 'a' && c <= 'z'; }

// Gives " user email " for both user_email and userEmail2.
std::string spaced_words(std::string_view name) {
  std::string words = " ";
  char before = ' ';
  for (const char c : name) {
    const bool is_letter = is_upper_case(c) || is_lower_case(c);
    if ((!is_letter || (is_upper_case(c) && is_lower_case(before))) && !words.ends_with(' '))
      words += ' ';
    if (is_letter) words += c;
    before = c;
  }
  return ascii_lower(words.ends_with(' ') ? words : words + ' ');
}

// Any other member is a wrapper of Extended JSON, or is likely to be named after a value.
bool is_field_name(std::string_view name) {
  return !name.empty() && name != "_id" && std::ranges::all_of(name, [](char c) {
    return is_upper_case(c) || is_lower_case(c) || is_digit(c) || c == '_' || c == '-';
  });
}

}  // namespace

bool looks_sensitive(std::string_view name) {
  const std::string words = spaced_words(name);
  const bool ends_harmlessly =
      std::ranges::any_of(kHarmlessEndings, [&](const char* end) { return words.ends_with(end); });
  return std::ranges::any_of(kSensitiveWords, [&](const char* word) {
    const std::string whole = fmt::format(" {} ", word);
    return ends_harmlessly ? words.ends_with(whole) : words.find(whole) != std::string::npos;
  });
}

void add_sensitive_paths(std::string_view json, const std::string& column,
                         std::set<std::string>& paths) {
  if (find_too_deep_json(json)) return;
  const auto document = nlohmann::json::parse(json, nullptr, false);
  std::vector<std::pair<const nlohmann::json*, std::string>> pending{{&document, column}};
  while (!pending.empty()) {
    const auto [value, path] = std::move(pending.back());
    pending.pop_back();
    if (!value->is_structured()) continue;
    for (const auto& member : value->items()) {
      // A rule's path looks through arrays.
      if (value->is_array()) {
        pending.emplace_back(&member.value(), path);
      } else if (is_field_name(member.key()) && looks_sensitive(member.key())) {
        paths.insert(path + '.' + member.key());
      } else if (is_field_name(member.key())) {
        pending.emplace_back(&member.value(), path + '.' + member.key());
      }
    }
  }
}

}  // namespace tidemark::init
