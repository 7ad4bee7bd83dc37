#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/event.h"
#include "core/text_template.h"

namespace tidemark::redis {

// The keys of one table's rows. A value never holds a colon, nor the character that follows it in
// the template, so two rows never share a key, and a key can be told to be ours by its form.
class KeyPattern {
 public:
  // Throws UsageError for a template that does not name exactly the key's columns.
  KeyPattern(const TextTemplate& form, const Table& table, const TableName& name);
  // A pattern that matches only `literal`.
  explicit KeyPattern(std::string literal) : literals_{std::move(literal)} {}
  // From what glob() and kinds() gave. Not for write().
  static KeyPattern of_glob(std::string_view glob, std::string_view kinds = {});

  void write(Row row, std::string& out) const;
  // Those columns' values, packed. Nothing unless write() could have given that key.
  [[nodiscard]] std::optional<std::string> read(std::string_view key,
                                                std::span<const std::size_t> columns) const;
  [[nodiscard]] bool may_collide_with(const KeyPattern& other) const;
  // The pattern for SCAN's MATCH, which accepts more keys than read() does.
  [[nodiscard]] std::string glob() const;
  // A letter for each value, which says what characters it may hold.
  [[nodiscard]] std::string kinds() const;
  // A key of this form.
  [[nodiscard]] std::string example() const;

 private:
  struct Part {
    std::size_t column;
    // `i` for an integer, `u` for a UUID, and `t` for any text.
    char kind = 't';
  };

  void add_column(const Table& table, std::size_t column);
  // The text between colons, with a NUL for each value.
  [[nodiscard]] std::vector<std::string> segments() const;

  // Before each part, and after the last.
  std::vector<std::string> literals_{""};
  std::vector<Part> parts_;
  std::string reserved_{":"};
};

}  // namespace tidemark::redis
