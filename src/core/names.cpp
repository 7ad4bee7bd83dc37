#include "core/names.h"

#include <algorithm>
#include <utility>

#include "core/numbers.h"
#include "core/text.h"

namespace tidemark {
namespace {

using Runs = std::vector<std::string>;

bool is_plain(char c) { return (c >= 'a' && c <= 'z') || is_digit(c) || c == '_'; }

bool may_be_unquoted(char c) {
  return is_plain(c) || (c >= 'A' && c <= 'Z') || c == '$' || static_cast<unsigned char>(c) >= 0x80;
}

std::optional<Runs> take_quoted(std::string_view& text) {
  std::string name;
  const char quote = text.front();
  while (text.starts_with(quote)) {
    const auto close = text.find(quote, 1);
    if (close == std::string_view::npos) return std::nullopt;
    name += text.substr(1, close - 1);
    text.remove_prefix(close + 1);
    if (text.starts_with(quote)) name += quote;
  }
  if (name.empty() || name.find('\0') != std::string::npos) return std::nullopt;
  return Runs{name};
}

// Consumes one side of `schema.table`.
std::optional<Runs> take_part(std::string_view& text, const Naming& naming) {
  if (text.starts_with('"') || (text.starts_with('`') && !naming.folds_case))
    return take_quoted(text);
  const std::string_view written = text.substr(0, text.find('.'));
  const std::string part = naming.folds_case ? ascii_lower(written) : std::string{written};
  text.remove_prefix(part.size());
  if (part.empty()) return std::nullopt;
  Runs runs(1);
  for (const char c : part) {
    if (c == '*') {
      runs.emplace_back();
    } else if (may_be_unquoted(c)) {
      runs.back() += c;
    } else {
      return std::nullopt;
    }
  }
  return runs;
}

bool runs_match(const Runs& runs, std::string_view name) {
  if (runs.size() == 1) return name == runs.front();
  if (!name.starts_with(runs.front())) return false;
  name.remove_prefix(runs.front().size());
  for (std::size_t i = 1; i + 1 < runs.size(); ++i) {
    const auto found = name.find(runs[i]);
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + runs[i].size());
  }
  return name.ends_with(runs.back());
}

}  // namespace

std::string quote_identifier(std::string_view name) {
  std::string quoted{'"'};
  for (const char c : name) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string display_identifier(std::string_view name) {
  const bool plain = !name.empty() && !is_digit(name[0]) && std::ranges::all_of(name, is_plain);
  return plain ? std::string{name} : quote_identifier(name);
}

std::optional<std::string> parse_identifier(std::string_view text, const Naming& naming) {
  text = trim(text);
  const auto runs = take_part(text, naming);
  if (!runs || runs->size() != 1 || !text.empty()) return std::nullopt;
  return runs->front();
}

std::string TableName::sql() const {
  return quote_identifier(schema) + '.' + quote_identifier(table);
}

std::string TableName::text() const {
  return display_identifier(schema) + '.' + display_identifier(table);
}

std::optional<TablePattern> TablePattern::parse(std::string_view text, const Naming& naming) {
  text = trim(text);
  TablePattern pattern;
  pattern.text_ = text;
  if (Regex::is_spelled_as_one(text)) {
    pattern.regex_ = Regex::parse(text);
    return pattern.regex_ ? std::optional{pattern} : std::nullopt;
  }
  std::optional<Runs> schema = Runs{naming.default_schema};
  std::optional<Runs> table = take_part(text, naming);
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    schema = std::exchange(table, take_part(text, naming));
  }
  if (!schema || !table || !text.empty()) return std::nullopt;
  pattern.schema_ = std::move(*schema);
  pattern.table_ = std::move(*table);
  return pattern;
}

bool TablePattern::matches(const TableName& name) const {
  if (regex_) return regex_->matches(name.schema + '.' + name.table);
  return runs_match(schema_, name.schema) && runs_match(table_, name.table);
}

std::optional<TableName> TablePattern::exact() const {
  if (regex_ || schema_.size() > 1 || table_.size() > 1) return std::nullopt;
  return TableName{schema_.front(), table_.front()};
}

std::optional<std::string> TablePattern::exact_schema() const {
  return regex_ || schema_.size() > 1 ? std::nullopt : std::optional{schema_.front()};
}

bool any_matches(const std::vector<TablePattern>& patterns, const TableName& name) {
  return std::ranges::any_of(patterns, [&](const TablePattern& p) { return p.matches(name); });
}

}  // namespace tidemark
