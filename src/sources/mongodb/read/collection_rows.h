#pragma once

#include "sources/mongodb/catalog/mongo_survey.h"
#include "sources/mongodb/read/document_row.h"
#include "sources/ranges/ranged_snapshot.h"

namespace tidemark::mongodb {

// Reads one collection in the order of its keys, whatever their types. Each read is a query of its
// own, which leaves no cursor open, and shows only what a majority has committed.
class CollectionRows {
 public:
  using OnRow = std::function<void(Row)>;

  // Reads will see every commit below `shown`, and all that the stream has given.
  CollectionRows(Connection& connection, const MongoSurvey& survey, TableId table, Lsn shown = {});

  void read(const KeyRange& range, const OnRow& on_row);
  void read(std::span<const std::string> keys, const OnRow& on_row);
  // Reads the whole collection as of `time`. The server keeps snapshot history for five minutes by
  // default.
  void read_as_of(ClusterTime time, const OnRow& on_row);
  std::string key_further(const std::string& after, std::size_t rows);
  TableSize size();
  void remove(std::span<const std::string> keys);

  // The reads so far show every commit below shown(), and none from upper_bound() on.
  [[nodiscard]] Lsn shown() const { return shown_; }
  [[nodiscard]] Lsn upper_bound() const { return upper_bound_; }

 private:
  void read_pages(const KeyRange& range, const Bson& filter, const Bson& concern,
                  const OnRow& on_row);
  Bson find(const Bson& options, const Bson& concern);
  [[nodiscard]] Bson majority() const;

  Connection& connection_;
  const MongoSurvey& survey_;
  const TableName& name_;
  // Empty if the survey found no collection by that name.
  std::string uuid_;
  Lsn shown_;
  Lsn upper_bound_;
  DocumentRow row_;
};

}  // namespace tidemark::mongodb
