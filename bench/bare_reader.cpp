// The fastest that a change stream can be read: Tidemark's own query, with every event discarded.
// It is a plain aggregation, since older drivers' `watch` lacks showExpandedEvents.
//
// Usage: bare_reader URL SECONDS COUNTER EVENTS

#include <mongoc/mongoc.h>

#include <cstdint>
#include <cstdio>
#include <string>

namespace {

bson_t* pipeline_from(const std::string& seconds, const std::string& counter) {
  const std::string start = R"({"$timestamp": {"t": )" + seconds + R"(, "i": )" + counter + "}}";
  const std::string json = R"({"pipeline": [
    {"$changeStream": {"fullDocument": "whenAvailable", "fullDocumentBeforeChange": "whenAvailable",
                       "showExpandedEvents": true, "startAtOperationTime": )" +
                           start + R"(}},
    {"$match": {"$or": [{"ns.coll": {"$in": ["orders"]}},
                        {"operationType": {"$in": ["create", "modify", "drop", "rename"]}}]}},
    {"$changeStreamSplitLargeEvent": {}}]})";
  return bson_new_from_json(reinterpret_cast<const std::uint8_t*>(json.c_str()), -1, nullptr);
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 5) return 2;
  mongoc_init();
  mongoc_client_t* const client = mongoc_client_new(arguments[1]);
  mongoc_cursor_t* const cursor =
      mongoc_database_aggregate(mongoc_client_get_default_database(client),
                                pipeline_from(arguments[2], arguments[3]), nullptr, nullptr);
  const bson_t* event = nullptr;
  bson_error_t error{};
  for (long left = std::stol(arguments[4]); left > 0;) {
    if (mongoc_cursor_next(cursor, &event)) {
      --left;
    } else if (mongoc_cursor_error(cursor, &error)) {
      std::fprintf(stderr, "%s\n", error.message);
      return 1;
    }
  }
}
