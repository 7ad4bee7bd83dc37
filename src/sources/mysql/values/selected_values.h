#pragma once

#include "sources/mysql/values/column_type.h"
#include "sources/mysql/values/row_text.h"

namespace tidemark::mysql {

// What to select, so that nothing of the column is rounded.
std::string selected_as(const ColumnType& type, const std::string& column);
// The type of a result's column. Throws UnreadableEvent for a collation that is not known.
ColumnType type_of_field(const Field& field, const Charsets& charsets);
// A value's text, as SQL that compares with its column as the column sorts. Nothing if no value of
// that type has this text.
std::optional<std::string> literal_of(const ColumnType& type, const std::string& collation,
                                      std::string_view text);

// Gives the rows of a SELECT the text that the stream gives them.
class SelectedRows {
 public:
  SelectedRows(std::vector<ColumnType> types, Charsets& charsets);

  // Valid until the next call, and for as long as `selected` is.
  Row spell(Row selected);

 private:
  void add(const ColumnType& type, const Charset* charset, std::string_view text);

  std::vector<ColumnType> types_;
  std::vector<const Charset*> charsets_;
  RowText row_;
};

}  // namespace tidemark::mysql
