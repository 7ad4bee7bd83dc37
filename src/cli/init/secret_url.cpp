#include "cli/init/secret_url.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "cli/init/toml_text.h"
#include "core/text.h"

namespace tidemark::init {
namespace {

constexpr auto kAbsent = std::string_view::npos;

std::string variable_name(std::string_view owner, std::string_view what) {
  std::string name = fmt::format("{}_{}", owner, what);
  for (char& c : name) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
  }
  return name;
}

// Of a URL's query, or of libpq's keywords. A name may be percent-encoded.
bool has_secret_option(std::string_view options) {
  const auto decoded = percent_decode(options);
  if (!decoded) return true;
  const std::string text = ascii_lower(*decoded);
  return std::ranges::any_of(
      std::array{"password", "secret", "token", "scram_", "authmechanismproperties"},
      [&](const char* word) { return text.find(word) != kAbsent; });
}

// Whether a secret may stand anywhere but between the colon and the @ of user:password@host.
// `rest` follows the scheme.
bool may_have_secret_elsewhere(std::string_view rest, std::string_view kind) {
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?"));
  const std::string_view path_and_query = rest.substr(authority.size());
  // Parsers disagree about where such a password ends.
  if (path_and_query.find('@') != kAbsent || std::ranges::count(authority, '@') > 1) return true;
  // For these two, a lone name before the @ is commonly the token or the password.
  if ((kind == "webhook" || kind == "redis") && authority.find('@') < authority.find(':'))
    return true;
  // The path of a webhook is often all that guards it.
  if (kind == "webhook" && path_and_query.size() > 1) return true;
  return has_secret_option(rest.substr(std::min(rest.find('?'), rest.size())));
}

}  // namespace

std::string SecretUrl::lines() const {
  const std::string hint =
      variable.empty()
          ? ""
          : comment(fmt::format("Set the environment variable {} to {}.", variable, meaning));
  return fmt::format("{}url = {}\n", hint, value);
}

SecretUrl hide_secrets(std::string_view url, std::string_view owner, std::string_view kind) {
  if (kind == "file") return {string_value(url)};
  const std::string whose = kind.empty() ? "the source's" : fmt::format("the {} sink's", owner);
  const auto scheme_end = url.find("://");
  const bool is_url = scheme_end < url.find('=');
  const std::size_t start = is_url ? scheme_end + 3 : 0;
  if (is_url ? may_have_secret_elsewhere(url.substr(start), kind) : has_secret_option(url)) {
    const std::string variable = variable_name(owner, "url");
    return {quoted_text(fmt::format("${{{}}}", variable)), variable,
            whose + " whole URL, which may hold a secret"};
  }
  const auto at = url.find('@', start);
  const auto colon = url.find(':', start);
  if (!is_url || at == kAbsent || colon >= at - 1) return {string_value(url)};
  const std::string variable = variable_name(owner, "password");
  return {quoted_text(fmt::format("{}${{{}}}{}", without_variables(url.substr(0, colon + 1)),
                                  variable, without_variables(url.substr(at)))),
          variable, whose + " password, without percent-encoding"};
}

}  // namespace tidemark::init
