#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <unordered_map>
#include <vector>

#include "sources/postgres/catalog/column_history.h"
#include "sources/postgres/catalog/source_table.h"
#include "sources/postgres/catalog/table_layout.h"
#include "sources/postgres/stream/pgoutput.h"
#include "sources/postgres/stream/source_lookups.h"
#include "sources/source.h"

namespace tidemark::postgres {

class Witness;

// Follows Relation and Type messages, and turns changes as the server names them into changes to
// the pipeline's tables.
class Relations {
 public:
  // A table as a change to it was sent.
  struct Sighting {
    Oid relation = 0;
    // The pipeline's table that it is, is a partition of, or was replaced by.
    Oid chosen = 0;
    TableName name;
    std::vector<SentColumn> columns;
    Xid xid = 0;
    Lsn commit;
    // The partition that the change was made to, if the server has just described it.
    Oid partition = 0;
    std::vector<SentColumn> partition_columns;
  };

  struct Options {
    // Ask the catalog for nullability and defaults at every Relation message.
    bool follow_constraints = false;
    // Whether a table has been made since start-up, which would have chosen it.
    std::function<bool(Oid)> is_new;
    std::function<bool(const TableName&, const std::vector<Oid>& lineage)> is_wanted;
    // Whether the survey found it under another name, and as no table's partition.
    std::function<bool(Oid, const TableName&)> is_renamed;
    // Fills in the identities of a shape. If it gives a position, it is asked again for the first
    // change that commits beyond it. May be null.
    std::function<std::optional<Lsn>(const Sighting&, Table&)> identify;
    // Null unless the stream is the pipeline's own.
    Witness* witness = nullptr;
  };

  Relations(std::vector<SourceTable> tables, Options options, SourceLookups& lookups);

  void on_begin(const pgoutput::Begin& begin);
  void on_type(const pgoutput::Type& type);
  void on_relation(const pgoutput::Relation& relation);

  // Nothing for a table that was not asked for. The rows last until the next call.
  std::optional<Event> translate(const pgoutput::RowChange& change);
  // One for each relation in the message. Its table is null unless it empties one of ours.
  std::vector<Event> truncated(const pgoutput::Truncate& truncate);

 private:
  struct Chosen {
    SourceTable source;
    std::shared_ptr<const Table> latest_shape;
    // Some partition logs only its key, though the server tags old rows by the parent's identity.
    bool has_thin_partition = false;
  };
  struct Known {
    Chosen* chosen = nullptr;
    bool is_partition = false;
    std::shared_ptr<const Table> shape;
    // For each column, where it stands on the wire. Empty when the two orders agree.
    std::vector<std::size_t> wire_order;
    // The shape is identified at the first change that commits beyond this. The server describes
    // a table again after any DDL, so until then every change is a witness of the same columns.
    std::optional<Lsn> identify_after;
    Sighting sighting;
    std::shared_ptr<const Table> unidentified;
    // It is the table that the survey describes, or a partition of it, and there is a witness.
    bool is_witnessed = false;
    // It is a partition, and has had no change since it was described.
    bool is_unseen_leaf = false;
    std::vector<std::size_t> labelled_columns;
    // Set if the witness must be shown it at its first change. See Witness::see_stranger().
    std::optional<std::pair<TableName, TableLayout>> stranger;
  };

  std::optional<Known> route_if_gone(Oid oid, const TableName& name);
  Known route(const pgoutput::Relation& relation);
  [[nodiscard]] std::optional<TableName> name_given_up(const pgoutput::Relation& relation,
                                                       const Known& known) const;
  [[nodiscard]] bool is_stranger(const pgoutput::Relation& relation, const Known& known) const;
  [[nodiscard]] bool has_old_name_again(const pgoutput::Relation& relation,
                                        const Chosen& chosen) const;
  void describe(const pgoutput::Relation& relation, Known& known);
  std::vector<std::size_t> key_of(const pgoutput::Relation& relation, const Known& known,
                                  const std::vector<Column>& columns);
  static void adopt(std::shared_ptr<const Table> shape, Known& known);
  void identify(Known& known) const;
  Known& find(Oid relation);
  void show_witness(const Event& event, Oid leaf, const Known& known) const;
  [[nodiscard]] std::vector<Oid> leaves_of(const Chosen& chosen) const;

  Options options_;
  SourceLookups& lookups_;
  pgoutput::Begin open_;
  std::map<Oid, Chosen> chosen_;
  std::map<TableName, Chosen*> chosen_by_name_;
  // By the OIDs of the tables that they have replaced.
  std::map<Oid, Chosen*> successors_;
  // See gone_tables.h.
  std::map<TableName, Chosen> gone_;
  // Also by those of their partitions.
  std::map<Oid, Chosen*> gone_by_oid_;
  bool any_partitioned_ = false;
  std::map<Oid, TableName> type_names_;
  std::unordered_map<Oid, Known> known_;
  // The partitioned table described last, if no change has come since.
  Chosen* announcing_ = nullptr;
  // What followed it was a thin partition, if the next message changes a row of that table.
  Chosen* maybe_thin_ = nullptr;
  // The table that was described straight after a partitioned one, if no change has come since.
  Oid described_below_ = 0;
  std::vector<SentColumn> columns_below_;
  std::vector<Value> old_row_;
  std::vector<Value> new_row_;
};

}  // namespace tidemark::postgres
