#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/settings.h"

namespace tidemark {

// Text with {name} in it. A doubled brace is a literal one.
class TextTemplate {
 public:
  static constexpr std::string_view kAnyColumn = "row.COLUMN";
  // The COLUMN of a name of the form row.COLUMN. Nothing for any other name.
  static std::optional<std::string_view> column_in(std::string_view name);

  TextTemplate() = default;
  // For built-in templates: aborts if `text` is malformed. Users' templates go through read().
  explicit TextTemplate(std::string_view text);
  // Rejects any name that is not among `allowed`, unless that is empty. kAnyColumn there allows
  // all that column_in() reads.
  static TextTemplate read(const Setting& setting,
                           const std::vector<std::string_view>& allowed = {});

  [[nodiscard]] const std::string& text() const { return text_; }
  // The names in braces, in the order of use and with repeats.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] bool uses(std::string_view name) const;
  [[nodiscard]] bool uses_columns() const;
  // What stands before each name, and after the last.
  [[nodiscard]] const std::vector<std::string>& literals() const { return literals_; }

  // `value_of` is given an index into names().
  template <typename ValueOf>
  [[nodiscard]] std::string fill(ValueOf value_of) const {
    std::string result = literals_.front();
    for (std::size_t i = 0; i < names_.size(); ++i) (result += value_of(i)) += literals_[i + 1];
    return result;
  }

 private:
  bool parse(std::string_view text);

  std::string text_;
  std::vector<std::string> literals_{""};
  std::vector<std::string> names_;
};

}  // namespace tidemark
