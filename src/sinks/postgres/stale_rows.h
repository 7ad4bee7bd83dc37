// While a table is read again in place it holds rows from two moments, and a stale one may have a
// value that a unique index then refuses for a newer one.
#pragma once

#include "core/source_rows.h"
#include "sinks/postgres/statements.h"

namespace tidemark::replica {

class StaleRows {
 public:
  // Within a transaction, with the connection free.
  StaleRows(postgres::Connection& sql, const Statements& table, SourceRows& source);

  struct Remedy {
    // The keys of rows to delete, packed in the shape's columns. The copy job or a later change
    // writes each again, if the source has it.
    std::vector<std::string> rows;
    // The refused row is among them: the source has changed it since, and that change is to come.
    bool gives_way = false;
  };
  // For a whole row that was refused. Nothing if the source's own rows clash there.
  std::optional<Remedy> remedy_for(Row row);

 private:
  // SQL for the values that each unique index has of the rows `from`, which are named `t`.
  [[nodiscard]] std::string entries(std::size_t index, const std::string& from) const;
  [[nodiscard]] std::string as_relation(Row row) const;
  std::vector<std::string> holders_of(Row row);
  bool clash(Row a, Row b);

  postgres::Connection& sql_;
  const Statements& table_;
  SourceRows& source_;
  // For each unique index: its expressions, and its predicate.
  std::vector<std::pair<std::string, std::string>> indexes_;
};

}  // namespace tidemark::replica
