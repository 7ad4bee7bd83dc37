#pragma once

#include <span>

#include "sources/mysql/survey/mysql_survey.h"
#include "sources/mysql/values/selected_values.h"
#include "sources/ranges/ranged_snapshot.h"

namespace tidemark::mysql {

// Builds SQL conditions from packed values of some columns. Values that no row can have are left
// out.
class KeySql {
 public:
  KeySql(const CatalogTable& table, const std::vector<std::string>& columns);

  // The keys as the items of an IN list, or one key of NULLs if there are none.
  [[nodiscard]] std::string list(std::span<const std::string> keys) const;
  [[nodiscard]] std::string any_of(std::span<const std::string> keys) const;
  // Range conditions. `order` gives the index's column order, as positions within the key.
  [[nodiscard]] std::string above(const std::string& key, std::span<const std::size_t> order) const;
  [[nodiscard]] std::string up_to(const std::string& key, std::span<const std::size_t> order) const;

 private:
  [[nodiscard]] std::optional<std::vector<std::string>> literals(const std::string& key) const;
  [[nodiscard]] std::string compared(const std::string& key, std::span<const std::size_t> order,
                                     const char* before_last, const char* at_last) const;

  std::vector<const CatalogColumn*> columns_;
  std::vector<ColumnType> types_;
};

// Reads one of a survey's tables, as the survey describes it. A document's rows hold only its key.
// Each read is a short transaction of its own, unless one is open. Throws RetryError if the table
// has been altered.
class TableRows {
 public:
  using OnRow = Connection::OnRow;

  TableRows(const MySqlSurvey& survey, TableId table);

  // In the order of the key.
  void read(Connection& sql, const KeyRange& range, const OnRow& on_row);
  void read(Connection& sql, std::span<const std::string> keys, const OnRow& on_row);
  // Reads every row, in the caller's open transaction.
  void read_whole(Connection& sql, const OnRow& on_row);
  // The key that comes that many rows after another. Empty if there is none.
  std::string key_further(Connection& sql, const std::string& after, std::size_t rows);

  void require_unaltered(Connection& sql) const;
  [[nodiscard]] const KeySql& keys() const { return keys_; }

 private:
  [[nodiscard]] std::string clauses(const KeyRange& range) const;
  void in_transaction(Connection& sql, const std::function<void()>& work) const;

  void select(Connection& sql, const std::string& clauses, const OnRow& on_row);

  const MySqlSurvey& survey_;
  const SurveyedTable& table_;
  const CatalogTable& described_;
  // The key's columns in the table, ascending, and the places among those in the index's order.
  std::vector<std::size_t> key_;
  std::vector<std::size_t> order_;
  KeySql keys_;
  SelectedRows key_values_;
  SelectedRows values_;
};

}  // namespace tidemark::mysql
