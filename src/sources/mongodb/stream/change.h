#pragma once

#include "core/event.h"
#include "sources/mongodb/values/bson.h"

namespace tidemark::mongodb {

// One event of a change stream. It points into the server's replies.
struct Change {
  enum class Kind : std::uint8_t { Other, Insert, Update, Delete, Create, Modify, Drop, Rename };

  // Takes an event, or one fragment of a large one. True if no more of it is to come.
  bool take(Document event);
  [[nodiscard]] bool is_ddl() const { return kind >= Kind::Create; }
  [[nodiscard]] TableName name() const { return {std::string{database}, std::string{collection}}; }
  // The target of a rename.
  [[nodiscard]] TableName new_name() const {
    return {std::string{to["db"].text()}, std::string{to["coll"].text()}};
  }

  Kind kind = Kind::Other;
  ClusterTime time;
  // The change's index among all operations at that time, whichever of them the stream leaves out.
  std::uint64_t ordinal = 0;
  Timestamp wall_time;
  std::string_view database;
  std::string_view collection;
  std::string_view uuid;
  Document to;
  // The event's documentKey, which has the member `_id`.
  Document key;
  Document before;
  Document after;
  Lookup lookup = Lookup::None;
  Document update_description;
  // The event's lsid and txnNumber, which are set only in a transaction.
  Document session;
  std::int64_t number_in_session = 0;
};

// What a resume token begins with.
struct TokenHead {
  // Throws StopError for a token of a form that is not known.
  static TokenHead of(Document token);

  ClusterTime time;
  std::uint64_t ordinal = 0;
};

}  // namespace tidemark::mongodb
