#pragma once

#include <map>
#include <set>
#include <string>

#include "sinks/postgres/replica_settings.h"

namespace tidemark::replica {

// Which of the destination's columns this sink has filled, kept in its notes. A stored format: see
// docs/internals/state.md.
//
// One that it has filled, and that new shape rules or a document's new query leave out, is
// withheld: it still holds what is now hidden, so each write of a row clears it. A column that the
// sink never filled is the user's, whatever it is called.
class SentColumns {
 public:
  SentColumns(const ReplicaSettings& settings, const SinkContext& context);

  // For each table at the start. `there` has the columns that the destination's table has now.
  void begin(const TableName& target, const Table& shape, const std::set<std::string>& there);
  // For a shape that the stream brings.
  void add(const TableName& target, const Table& shape);
  // Before any row is written in those shapes. Does nothing if nothing is new.
  void save();

  [[nodiscard]] std::set<std::string> withheld(const TableName& target, const Table& shape) const;

 private:
  struct Columns {
    // A digest of the shape rules under which the table was last written.
    std::string rules;
    std::set<std::string> sent;
    std::set<std::string> withheld;

    friend bool operator==(const Columns&, const Columns&) = default;
  };

  Notes notes_;
  std::string rules_;
  std::set<TableName> source_tables_;
  std::set<TableId> new_tables_;
  // By the SQL name of the destination's table.
  std::map<std::string, Columns> tables_;
  bool is_saved_ = true;
};

}  // namespace tidemark::replica
