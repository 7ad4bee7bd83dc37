#pragma once

#include "config/config.h"
#include "sources/mysql/binlog/groups.h"
#include "sources/mysql/client/server.h"
#include "sources/mysql/position/record.h"

namespace tidemark::mysql {

// Asks one server's binlog what has happened, without reading any rows.
class History {
 public:
  struct Continuity {
    // Why the stream cannot go on from the checkpoint.
    std::optional<std::string> gap;
    // Up to here an offset means what it did on the server that was read before.
    Lsn shared;
  };

  // What the binlog has of one transaction, and of what lies between it and the end of a set.
  struct Trace {
    // Empty if the binlog no longer has the transaction.
    std::optional<Evidence> evidence;
    // Why changes after it cannot be read.
    std::optional<std::string> hole;
  };

  History(const SourceConfig& source, Connection& sql, const Server& server, Charsets& charsets,
          std::stop_token stop)
      : source_{source}, sql_{sql}, server_{server}, charsets_{charsets}, stop_{std::move(stop)} {}

  // The server's reason, if it would not send what follows that set.
  std::optional<std::string> refusal_after(const GtidSet& set);
  // Calls `on_group` for each group that is not in `from`, with the set that ends with it, until
  // that returns false or the log ends.
  void scan(GtidSet from, const LogPlace& began_at,
            const std::function<bool(const Group&, const GtidSet& passed)>& on_group);
  Trace trace_of(const Gtid& gtid, const GtidSet& among);
  // Checks that the stream can resume from the bookmark. Throws RetryError for a replica that has
  // yet to reach it.
  Continuity judge(const SourceRecord& record, const Bookmark& bookmark,
                   const SourceMemory& memory);

 private:
  Lsn shared_with_predecessor(const Bookmark& bookmark, const Notes& notes);

  const SourceConfig& source_;
  Connection& sql_;
  const Server& server_;
  Charsets& charsets_;
  std::stop_token stop_;
};

}  // namespace tidemark::mysql
