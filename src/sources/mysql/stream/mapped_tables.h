#pragma once

#include <unordered_map>

#include "sources/mysql/binlog/table_map.h"
#include "sources/mysql/survey/mysql_survey.h"

namespace tidemark::mysql {

// Resolves the binlog's table maps to the survey's tables, in the shape that each had at the
// change.
class MappedTables {
 public:
  struct Mapped {
    TableMap map;
    // Null unless sinks or documents get its changes.
    std::shared_ptr<const Table> shape;
    // Its changes are of a table that is followed, in the very shape that the survey has.
    bool is_as_surveyed = false;
    std::vector<const MySqlSurvey::Watch*> watches;
    // The table's relation number if it has lost a name that the config asks for, and the survey
    // has no table for it. Otherwise zero.
    Oid stranger = 0;
  };

  explicit MappedTables(const MySqlSurvey& survey)
      : survey_{survey}, ledger_{survey.recorded.ledger} {}

  // Whether anything may come of the changes under that name.
  bool is_wanted(std::string_view database, std::string_view table);
  // The survey's table for changes under that name at that offset, if any.
  [[nodiscard]] std::optional<TableId> find(const TableName& name, Lsn at) const;

  // The shape under `name`, if that name or the shape's has since been lost by a table that sinks
  // got.
  [[nodiscard]] std::shared_ptr<const Table> as_named_then(std::shared_ptr<const Table> shape,
                                                           const TableName& name, Lsn at) const;

  void take_map(const BinlogEvent& event, Lsn at);
  [[nodiscard]] const Mapped& mapped(std::uint64_t table_id) const;
  // Drops the cached maps. Call after any DDL.
  void forget_maps();
  // For a reader that goes on past DDL that the survey does not know.
  void enter(const Effect& effect, Lsn at);

 private:
  struct Entry {
    std::string bytes;
    Mapped mapped;
  };

  [[nodiscard]] std::shared_ptr<const Table> shape_of(TableMap& map, TableId table, Lsn at) const;
  void add_own_names(const KnownTable& table, Lsn at, Table& shape) const;

  const MySqlSurvey& survey_;
  Ledger ledger_;
  std::string name_;
  // By database and table, with a NUL between them.
  std::unordered_map<std::string, bool> wanted_;
  std::unordered_map<std::uint64_t, Entry> entries_;
};

}  // namespace tidemark::mysql
