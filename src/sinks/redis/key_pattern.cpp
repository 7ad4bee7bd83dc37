#include "sinks/redis/key_pattern.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "core/numbers.h"
#include "core/packed_row.h"
#include "core/text.h"
#include "sinks/keyed/keyed_rows.h"

namespace tidemark::redis {
namespace {

bool segments_may_be_equal(std::string_view a, std::string_view b) {
  const auto head = [](std::string_view text) { return text.substr(0, text.find('\0')); };
  const auto tail = [](std::string_view text) { return text.substr(text.rfind('\0') + 1); };
  if (head(a) == a && head(b) == b) return a == b;
  return (head(a).starts_with(head(b)) || head(b).starts_with(head(a))) &&
         (tail(a).ends_with(tail(b)) || tail(b).ends_with(tail(a)));
}

// Escapes are made of these, so they cannot part two values.
bool could_be_in_escape(char c) { return c == '%' || is_digit(c) || (c >= 'A' && c <= 'F'); }

// Empty for any.
std::string_view characters_of(char kind) {
  if (kind == 'i') return "-0123456789%D";
  return kind == 'u' ? "-0123456789abcdef%D" : "";
}

std::string table_text(const TableName& name, const TextTemplate& form) {
  return name.schema == "public" || form.uses("schema") ? name.table
                                                        : name.schema + '.' + name.table;
}

}  // namespace

KeyPattern::KeyPattern(const TextTemplate& form, const Table& table, const TableName& name) {
  const auto refuse = [&](std::string_view problem) {
    return UsageError{
        fmt::format("key template {} for {} {}", form.text(), table.name.text(), problem),
        "name {key}, or each key column with punctuation between them"};
  };
  literals_.back() = form.literals().front();
  for (std::size_t i = 0; i < form.names().size(); ++i) {
    const std::string& wanted = form.names()[i];
    if (const auto column = table.find(wanted);
        column && std::ranges::count(table.key, *column) > 0 && !form.uses("key")) {
      add_column(table, *column);
    } else if (wanted == "key") {
      for (const std::size_t part : table.key) {
        if (part != table.key.front()) literals_.back() += ':';
        add_column(table, part);
      }
    } else if (wanted == "schema") {
      append_key_part(literals_.back(), name.schema, ":");
    } else if (wanted == "table") {
      append_key_part(literals_.back(), table_text(name, form), ":");
    } else {
      throw refuse(fmt::format("names {}, which is not in the key", wanted));
    }
    literals_.back() += form.literals()[i + 1];
  }
  for (const std::size_t column : table.key) {
    if (std::ranges::count(parts_, column, &Part::column) == 0)
      throw refuse("leaves out " + table.columns[column].name);
  }
  for (std::size_t i = 1; i < parts_.size(); ++i) {
    if (literals_[i].empty() || could_be_in_escape(literals_[i][0]))
      throw refuse("runs two values together");
    reserved_ += literals_[i][0];
  }
}

void KeyPattern::add_column(const Table& table, std::size_t column) {
  const Type& type = *table.columns[column].type;
  Part& part = parts_.emplace_back(Part{column});
  if (type.kind == TypeKind::Integer) part.kind = 'i';
  if (type.standard_name == "uuid") part.kind = 'u';
  literals_.emplace_back();
}

void KeyPattern::write(Row row, std::string& out) const {
  out = literals_.front();
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    append_key_part(out, row[parts_[i].column].text(), reserved_);
    out += literals_[i + 1];
  }
}

std::optional<std::string> KeyPattern::read(std::string_view key,
                                            std::span<const std::size_t> columns) const {
  if (!key.starts_with(literals_.front()) || !key.ends_with(literals_.back()) ||
      key.find('\0') != std::string_view::npos)
    return std::nullopt;
  std::string_view rest = key.substr(0, key.size() - literals_.back().size());
  std::vector<std::string> texts(parts_.size());
  std::vector<Value> row(std::ranges::max(parts_, {}, &Part::column).column + 1);
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    if (!rest.starts_with(literals_[i])) return std::nullopt;
    rest.remove_prefix(literals_[i].size());
    const std::string_view value = rest.substr(0, rest.find_first_of(reserved_));
    const std::string_view allowed = characters_of(parts_[i].kind);
    if (!allowed.empty() &&
        (value.empty() || value.find_first_not_of(allowed) != std::string_view::npos))
      return std::nullopt;
    texts[i] = percent_decode(value).value_or("");
    row[parts_[i].column] = Value{texts[i]};
    rest.remove_prefix(value.size());
  }
  std::string written;
  write(row, written);
  return written == key ? std::optional{pack(row, columns)} : std::nullopt;
}

std::vector<std::string> KeyPattern::segments() const {
  std::vector<std::string> found(1);
  for (const std::string& literal : literals_) {
    if (&literal != literals_.data()) found.back() += '\0';
    for (const char c : literal) {
      if (c == ':') {
        found.emplace_back();
      } else {
        found.back() += c;
      }
    }
  }
  return found;
}

bool KeyPattern::may_collide_with(const KeyPattern& other) const {
  const std::string& mine = literals_.front();
  const std::string& theirs = other.literals_.front();
  return (mine.starts_with(theirs) || theirs.starts_with(mine)) &&
         std::ranges::equal(segments(), other.segments(), segments_may_be_equal);
}

KeyPattern KeyPattern::of_glob(std::string_view glob, std::string_view kinds) {
  KeyPattern pattern{""};
  for (std::size_t i = 0; i < glob.size(); ++i) {
    if (glob[i] == '*') {
      const std::size_t part = pattern.parts_.size();
      pattern.parts_.push_back({part, part < kinds.size() ? kinds[part] : 't'});
      pattern.literals_.emplace_back();
      continue;
    }
    if (glob[i] == '\\' && i + 1 < glob.size()) ++i;
    pattern.literals_.back() += glob[i];
  }
  for (std::size_t i = 1; i < pattern.parts_.size(); ++i)
    pattern.reserved_ += pattern.literals_[i].substr(0, 1);
  return pattern;
}

std::string KeyPattern::kinds() const {
  std::string letters;
  for (const Part& part : parts_) letters += part.kind;
  return letters;
}

std::string KeyPattern::example() const { return join(literals_, "0"); }

std::string KeyPattern::glob() const {
  std::string text;
  for (const std::string& literal : literals_) {
    if (&literal != literals_.data()) text += '*';
    for (const char c : literal) {
      if (std::string_view{"*?[]\\"}.find(c) != std::string_view::npos) text += '\\';
      text += c;
    }
  }
  return text;
}

}  // namespace tidemark::redis
