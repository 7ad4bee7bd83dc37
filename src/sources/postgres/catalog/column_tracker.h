#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "config/config.h"
#include "sources/postgres/catalog/catalog.h"
#include "sources/postgres/catalog/column_history.h"
#include "sources/postgres/catalog/history_json.h"
#include "sources/postgres/catalog/table_layout.h"
#include "sources/postgres/stream/relations.h"

namespace tidemark::postgres {

// Gives tables and columns their identities, by which shape rules and the outbox's fields follow
// them through renames. It does nothing without one of those. One thread at a time.
class ColumnTracker {
 public:
  ColumnTracker() = default;
  // Starts from the stored history.
  ColumnTracker(const Config& config, const SourceMemory& memory);

  [[nodiscard]] bool is_active() const { return !rules_.empty() || !outboxes_.empty(); }

  // Updates the history. `sql` must be in the snapshot that `catalog` was read in. New names are
  // saved at once, since one that only this look saw may be all that keeps a column hidden. If the
  // server is another one, which may be a mistake, saving is left to save_if_changed().
  void look(Connection& sql, const Catalog& catalog, const std::vector<Oid>& followed,
            const std::string& database, const Notes& notes);
  // Adds identities to a shape from the catalog that look() was given.
  [[nodiscard]] std::shared_ptr<const Table> identified(Oid table,
                                                        std::shared_ptr<const Table> plain) const;
  // Adds identities to the shape of a dropped or renamed table, made from its recorded layout.
  void identify_gone(const TableLayout& layout, Table& shape);
  // A document's column that is a table's column, under its name, shares its past.
  void identify_document(const std::vector<Result::Origin>& origins, Table& shape) const;

  // Serves Relations::Options::identify for the stream of `slot`. `source` gives a connection that
  // sees the change.
  std::optional<Lsn> identify_sent(const Relations::Sighting& sighting, Table& shape,
                                   const std::string& slot,
                                   const std::function<Connection&()>& source);

  void save_if_changed(const Notes& notes) const;
  // Saves to `notes` whenever the stream changes the history from now on. A name must be stored
  // before the change that showed it is confirmed.
  void save_to(Notes notes) { notes_ = std::move(notes); }
  // The stream has shown a name that the shapes of start-up lack, so that they may show too much;
  // or a column has been withheld.
  [[nodiscard]] bool outdates_shapes() const { return outdates_shapes_; }
  // Whether changes from `start` on may yet show such a name.
  [[nodiscard]] bool may_learn_names(Oid table, Lsn start) const;

  // See TablePast::doubted_through.
  [[nodiscard]] Lsn doubted_through(Oid table) const;
  // Each table that is among `followed` or has been dropped, with every column that it has had.
  [[nodiscard]] std::vector<std::shared_ptr<const Table>> past_shapes(
      const std::set<Oid>& followed) const;

 private:
  [[nodiscard]] bool is_guarded(const Table& shape) const;
  [[nodiscard]] bool is_tracked(const Table& shape) const;
  std::optional<Lsn> identify_columns(const Relations::Sighting& sighting, const CatalogLook& look,
                                      Table& shape);
  void forget_dropped_tables(Lsn confirmed);

  // The hiding rules of all sinks.
  std::vector<ShapeRule> rules_;
  std::vector<TablePattern> outboxes_;
  std::string slot_;
  std::string publication_;
  ColumnHistory history_;
  bool is_saved_ = true;
  // Some rule hides columns of a partitioned table.
  bool has_guarded_root_ = false;
  Notes notes_;
  bool outdates_shapes_ = false;
};

}  // namespace tidemark::postgres
