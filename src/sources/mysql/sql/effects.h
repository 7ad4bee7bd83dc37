// The binlog has DDL as its client typed it. This reads just enough of it to say which tables and
// columns it gave which names, and whether rows may have changed. What it does not know, it doubts.
#pragma once

#include <set>
#include <string>
#include <variant>
#include <vector>

#include "core/drift.h"
#include "core/names.h"
#include "sources/mysql/sql/tokens.h"

namespace tidemark::mysql {

// A table gets its name, which no other has had since.
struct Creation {
  TableName table;
  // With IF NOT EXISTS, the statement is logged even if the table was there.
  bool may_have_existed = false;
};
struct Dropping {
  // For DROP DATABASE, `table.table` is empty.
  TableName table;
};
struct Renaming {
  TableName table;
  TableName to;
};
struct Truncation {
  TableName table;
};
// One ALTER TABLE. Columns go by the names that they had before it.
struct Alteration {
  TableName table;
  std::vector<std::string> dropped;
  std::vector<std::pair<std::string, std::string>> renamed;
  // Given a new definition, which the catalog may show to be a wider one.
  std::vector<std::string> redefined;
  bool redefines_all = false;
  bool adds_cascade = false;
  // The statement drops a constraint, which may be a foreign key.
  bool drops_constraint = false;
  // What it did to the rows, whatever the catalog shows.
  std::optional<Drift> drift;
};
// A write in statement format, or a statement that is not understood. It may have changed any
// table, through a trigger, a view or a function.
struct UnknownWrite {
  // Only if its text is plain: the one name that it writes, and all others that it reads.
  std::optional<TableName> target;
  std::set<TableName> reads;

  friend bool operator==(const UnknownWrite&, const UnknownWrite&) = default;
};
// The role may see other tables now.
struct GrantChange {};
// A trigger is made or dropped. DROP TRIGGER does not name its table.
struct TriggerChange {
  // The trigger's table is one of these. A name without a table stands for its whole database.
  std::set<TableName> tables;
};
struct ViewDropping {
  TableName view;
};

using Effect = std::variant<Creation, Dropping, Renaming, Truncation, Alteration, UnknownWrite,
                            GrantChange, TriggerChange, ViewDropping>;

struct Statement {
  // In UTF-8.
  std::string text;
  // The session's default database.
  std::string database;
  Syntax syntax;
  bool folds_table_names = false;
};

// The statement's effects, in order. Empty if it leaves all tables, their triggers and their rows
// as they were.
std::vector<Effect> effects_of(const Statement& statement);

}  // namespace tidemark::mysql
