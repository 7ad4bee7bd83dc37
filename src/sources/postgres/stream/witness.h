// Checks the stream against the survey. A change that does not fit it is one of two things:
//
// - Newer than the survey. The reader ends before it gives the change, so no lane ever meets a
//   shape, a partition or an enum label that is newer than its tables.
// - Older. Then it shows DDL that was done and undone between two looks at the catalog. The reader
//   ends likewise, and the next survey has the table repaired, unless an earlier one already has.
//
// Either way it throws TablesOutdated.
#pragma once

#include <functional>
#include <map>

#include "sources/postgres/catalog/testimony.h"
#include "sources/postgres/postgres_survey.h"
#include "sources/postgres/stream/pgoutput.h"

namespace tidemark::postgres {

class Witness {
 public:
  struct Setup {
    const PostgresSurvey& survey;
    Testimony& testimony;
    // Where the reader begins.
    Lsn from;
    // Waits a moment for that commit to show in the catalog. Throws RetryError.
    std::function<void(Xid)> require_visible;
  };

  explicit Witness(Setup setup);

  // Every transaction that commits below `position` has been read. `announce` is told of a place
  // that the next reader must start from, or beyond.
  void pass(Lsn position, const std::function<void(Lsn)>& announce);
  void begin(const pgoutput::Begin& transaction);

  // Gives each column its number. `types` are theirs, and `tells_key` says that the message gave
  // the shape's key.
  void see_shape(Table& shape, const std::vector<Oid>& types, bool tells_key);
  // For a table that the stream calls by another name than the survey does.
  void see_other_name(TableId table) { look_again_if_newer(table); }
  // For a change to another table that had this one's name.
  void see_namesake(TableId table, Oid other);
  // Reports a change to a table that was created and dropped between two surveys. Throws
  // TablesOutdated unless no log sink can be given that table.
  void see_stranger(const TableName& name, TableLayout layout);
  // At the first change to a partition since the server last described it.
  void see_leaf(TableId table, Oid leaf);
  // Reports a TRUNCATE of a whole partitioned table.
  void see_truncate(TableId table);
  // For a column that has_labels().
  void see_labels(const Table& shape, std::size_t column, Value value);
  static bool has_labels(const Column& column);

 private:
  [[nodiscard]] TableId as_followed_now(TableId table) const;
  [[nodiscard]] bool is_newer() const;
  void look_again_if_newer(TableId table);
  void suspect(TableId table, Lsn commit, Drift drift);
  void pass_over(const TableName& name, std::string_view why);

  Setup setup_;
  pgoutput::Begin open_;
  TableName last_passed_over_;
  // The leaves that await each transaction. See TableLayout::Leaf::awaited_writer.
  std::multimap<Xid, Oid> awaited_writers_;
  // pass() has nothing to do below this position.
  Lsn next_stop_ = Lsn::never();
};

}  // namespace tidemark::postgres
