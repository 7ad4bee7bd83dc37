#include "core/regex.h"

#include <fmt/core.h>

#include <vector>

#include "core/error.h"
#include "core/pcre2_bytes.h"
#include "core/text.h"

namespace tidemark {
namespace {

constexpr std::size_t kLongestRegex = 1000;
// This many steps take some tens of milliseconds. A pattern without nested repeats takes a few
// hundred for a name.
constexpr std::uint32_t kMostMatchSteps = 2'000'000;
constexpr std::uint32_t kMostMatchKiB = 16 * 1024;

template <typename T>
std::unique_ptr<T, void (*)(T*)> owned_by_pcre(T* made, void (*release)(T*)) {
  if (made == nullptr) throw std::bad_alloc{};
  return {made, release};
}

PCRE2_SPTR pcre_text(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

// ECMAScript takes a backslash before any other letter for that letter, and \v for one character.
std::string take_escape(std::string_view& text) {
  const std::string escape{text.substr(0, 2)};
  text.remove_prefix(escape.size());
  const char c = escape.back();
  if (c == 'v') return "\\x0B";
  const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  const bool is_special = std::string_view{"bBcdDfnrsStuwWx"}.find(c) != std::string_view::npos;
  return is_letter && !is_special ? std::string{c} : escape;
}

std::string take_bracketed_class(std::string_view& text) {
  std::string taken{'['};
  text.remove_prefix(1);
  if (text.starts_with(':') || text.starts_with('.') || text.starts_with('=')) taken += '\\';
  while (!text.empty()) {
    if (text.starts_with('\\')) {
      taken += take_escape(text);
      continue;
    }
    const auto named_end = text.starts_with("[:") ? text.find(":]") : std::string_view::npos;
    const std::string_view part =
        text.substr(0, named_end == std::string_view::npos ? 1 : named_end + 2);
    text.remove_prefix(part.size());
    taken += part;
    if (part == "]") break;
  }
  // PCRE2 fails on an empty class even where it is optional.
  return taken == "[]" ? R"([^\s\S])" : taken;
}

// Consumes a quantifier. Returns an empty one for a brace that starts no count.
std::string_view take_repeat(std::string_view& text) {
  std::size_t size = 1;
  if (text.starts_with('{')) {
    size = text.find_first_not_of("0123456789,", 1) + 1;
    if (size < 3 || text[1] == ',' || text[size - 1] != '}') return {};
  }
  if (text.substr(size).starts_with('?')) ++size;
  const std::string_view repeat = text.substr(0, size);
  text.remove_prefix(size);
  return repeat;
}

// Respells what PCRE2 would read otherwise, and has no option for: escapes, and a repeat of a
// repeat, which it takes for possessive. A stray brace stays an error, as in a list cut at `{1,2}`.
std::optional<std::string> in_pcre_syntax(std::string_view text) {
  std::string out;
  std::vector<std::size_t> groups;
  std::size_t atom = 0;
  bool is_repeated = false;
  while (!text.empty()) {
    const char c = text.front();
    if (c == '*' || c == '+' || c == '?' || c == '{') {
      const std::string_view repeat = take_repeat(text);
      if (repeat.empty()) return std::nullopt;
      if (is_repeated) out.insert(atom, "(?:") += ')';
      out += repeat;
      is_repeated = true;
      continue;
    }
    is_repeated = false;
    atom = out.size();
    if (c == '\\' || c == '[') {
      out += c == '[' ? take_bracketed_class(text) : take_escape(text);
      continue;
    }
    if (c == '(') groups.push_back(atom);
    if (c == ')' && !groups.empty()) {
      atom = groups.back();
      groups.pop_back();
    }
    out += c;
    text.remove_prefix(1);
  }
  return out;
}

}  // namespace

struct Regex::Compiled {
  std::string text;
  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code;
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> limits;
};

std::optional<Regex> Regex::parse(std::string_view text) {
  if (!is_spelled_as_one(text) || text.size() > kLongestRegex) return std::nullopt;
  const auto pattern = in_pcre_syntax(text.substr(1, text.size() - 2));
  if (!pattern) return std::nullopt;
  const auto context =
      owned_by_pcre(pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
  pcre2_set_newline(context.get(), PCRE2_NEWLINE_ANYCRLF);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* const code =
      pcre2_compile(pcre_text(*pattern), pattern->size(),
                    PCRE2_CASELESS | PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_DOLLAR_ENDONLY |
                        PCRE2_ALT_BSUX | PCRE2_ALLOW_EMPTY_CLASS,
                    &error, &offset, context.get());
  if (code == nullptr) return std::nullopt;
  Compiled compiled{std::string{text}, owned_by_pcre(code, pcre2_code_free),
                    owned_by_pcre(pcre2_match_context_create(nullptr), pcre2_match_context_free)};
  pcre2_set_match_limit(compiled.limits.get(), kMostMatchSteps);
  pcre2_set_heap_limit(compiled.limits.get(), kMostMatchKiB);
  Regex regex;
  regex.compiled_ = std::make_shared<Compiled>(std::move(compiled));
  return regex;
}

// Giving up must not pass for a mismatch, since the pattern may be what hides a column.
bool Regex::matches(std::string_view name) const {
  const auto match = owned_by_pcre(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const int result = pcre2_match(compiled_->code.get(), pcre_text(name), name.size(), 0, 0,
                                 match.get(), compiled_->limits.get());
  if (result >= 0 || result == PCRE2_ERROR_NOMATCH) return result >= 0;
  throw UsageError{
      fmt::format("regular expression {} takes too many steps to match against {}", compiled_->text,
                  one_line(name.substr(0, kLongestRegex))),
      R"(rewrite it without a repeat inside a repeat: \w* matches the same as (\w+_?)*)"};
}

std::optional<std::string> Regex::replace(std::string_view name,
                                          std::string_view replacement) const {
  if (!matches(name)) return std::nullopt;
  std::vector<PCRE2_UCHAR> out((replacement.size() + 1) * (name.size() + 1));
  PCRE2_SIZE size = out.size();
  if (pcre2_substitute(compiled_->code.get(), pcre_text(name), name.size(), 0,
                       PCRE2_SUBSTITUTE_UNSET_EMPTY, nullptr, compiled_->limits.get(),
                       pcre_text(replacement), replacement.size(), out.data(), &size) < 0) {
    throw UsageError{fmt::format("the replacement {} names a group that {} lacks",
                                 one_line(replacement), compiled_->text),
                     "write $1 for the first group, and $$ for a dollar sign"};
  }
  return std::string{out.begin(), out.begin() + static_cast<std::ptrdiff_t>(size)};
}

}  // namespace tidemark
