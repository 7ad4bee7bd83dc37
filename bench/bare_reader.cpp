// The fastest that a change stream can be read: Tidemark's own query, with every event discarded.
//
// Usage: bare_reader URL SECONDS COUNTER EVENTS

#include <mongoc/mongoc.h>

#include <cstdint>
#include <cstdio>
#include <string>

namespace {

constexpr const char* kStages = R"({"pipeline": [
  {"$match": {"$or": [{"ns.coll": {"$in": ["orders"]}},
                      {"operationType": {"$in": ["create", "modify", "drop", "rename"]}}]}},
  {"$changeStreamSplitLargeEvent": {}}]})";

bson_t* parse(const std::string& json) {
  return bson_new_from_json(reinterpret_cast<const std::uint8_t*>(json.c_str()), -1, nullptr);
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 5) return 2;
  mongoc_init();
  mongoc_client_t* const client = mongoc_client_new(arguments[1]);
  const bson_t* const options = parse(
      std::string{R"({"fullDocument": "whenAvailable", "fullDocumentBeforeChange": "whenAvailable",
                      "showExpandedEvents": true, "startAtOperationTime": {"$timestamp": {"t": )"} +
      arguments[2] + R"(, "i": )" + arguments[3] + "}}}");
  mongoc_change_stream_t* const stream =
      mongoc_database_watch(mongoc_client_get_default_database(client), parse(kStages), options);
  const bson_t* event = nullptr;
  bson_error_t error{};
  for (long left = std::stol(arguments[4]); left > 0;) {
    if (mongoc_change_stream_next(stream, &event)) {
      --left;
    } else if (mongoc_change_stream_error_document(stream, &error, nullptr)) {
      std::fprintf(stderr, "%s\n", error.message);
      return 1;
    }
  }
}
