#pragma once

#include <future>
#include <vector>

#include "sources/mongodb/client/replica_set.h"
#include "sources/mongodb/stream/change.h"

namespace tidemark::mongodb {

// A run of changes, and the replies that they point into.
struct Changes {
  std::vector<std::shared_ptr<const Bson>> replies;
  std::vector<Change> list;
  // No later run has a change at or before this time.
  ClusterTime complete_through;
  // An oplog entry for the bookmark. Set on a few runs a second, since it costs a query.
  std::optional<Witness> witness;
};

// The cursor of a change stream. Its events are committed by a majority, so none is ever undone.
class ChangeStream {
 public:
  struct Setup {
    // The database to watch. If empty, the whole replica set is watched.
    std::optional<std::string> database;
    // A $match. Other changes may pass it too.
    Bson filter;
    // The time of an entry that is in the oplog.
    ClusterTime start;
    // Changes below this are left out.
    Lsn from;
  };

  // A filter that passes all DDL, and the changes to those collections.
  static Bson ddl_and_changes_to(const std::vector<std::string>& collections);

  // The stream prefetches on `connection` between calls, so nothing else may use it.
  ChangeStream(Connection& connection, Setup setup);

  // Waits only briefly for news. Throws GapError.
  Changes next();

 private:
  Bson fetch(bool waits, ClusterTime after);
  std::size_t take_reply();
  Bson open(const Bson& position);

  Connection& connection_;
  Setup setup_;
  // Null until the cursor has been opened.
  std::shared_ptr<const Bson> last_reply_;
  int batch_size_ = 16;
  ClusterTime last_change_;
  ClusterTime complete_through_;
  // A large event whose last fragment is yet to come, and the replies that hold the others.
  Change partial_;
  std::vector<std::shared_ptr<const Bson>> partial_replies_;
  // The next batch, which the server builds while this one is read.
  std::future<Bson> ahead_;
};

}  // namespace tidemark::mongodb
