#include "sources/mongodb/read/collection_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "core/packed_row.h"
#include "core/units.h"

namespace tidemark::mongodb {
namespace {

constexpr std::size_t kBytesPerPage = 2 * kMiB;
constexpr std::size_t kKeysPerQuery = 2000;

std::optional<Bson> unpack_key(const std::string& packed) {
  const std::vector<Value> values = unpack(packed);
  return values.size() == 1 ? parse_key(values[0].text()) : std::nullopt;
}

// A plain $gt would match only keys of the bound's own type. This goes by the index's whole order.
Bson compared(std::string_view comparison, const Element& bound) {
  return Bson::of("$expr", Bson::of(comparison, Array::of("$_id", Bson::of("$literal", bound))));
}

Bson compared(std::string_view comparison, const std::string& packed) {
  if (packed.empty()) return {};
  const std::optional<Bson> bound = unpack_key(packed);
  if (!bound)
    throw StopError{
        "a document's _id holds a string that is not UTF-8, so no read can go on from it",
        "insert that document again under another _id, and delete it"};
  return compared(comparison, (*bound)["_id"]);
}

Bson among(std::span<const std::string> keys) {
  Array ids;
  for (const std::string& packed : keys) {
    const std::optional<Bson> key = unpack_key(packed);
    if (key) ids.push((*key)["_id"]);
  }
  return Bson::of("_id", Bson::of("$in", ids));
}

Bson users_filter(const std::string& condition) try {
  return condition.empty() ? Bson{} : Bson::from_json(condition);
} catch (const std::invalid_argument& error) {
  throw StopError{fmt::format("the condition is not Extended JSON: {}", error.what()),
                  R"(write a filter such as {"total": {"$gt": 100}})"};
}

}  // namespace

CollectionRows::CollectionRows(Connection& connection, const MongoSurvey& survey, TableId table,
                               Lsn shown)
    : connection_{connection},
      survey_{survey},
      name_{survey.tables[table].shape->name},
      uuid_{survey.collections.contains(name_) ? survey.collections.at(name_).uuid : ""},
      shown_{std::max(shown, survey.reached())},
      upper_bound_{shown_} {}

Bson CollectionRows::majority() const {
  return Bson::of("level", "majority", "afterClusterTime", ClusterTime::before(shown_));
}

// By now the name may be another collection's, whose documents other rules may hide.
Bson CollectionRows::find(const Bson& options, const Bson& concern) {
  // A view that has taken the name has no documents of its own.
  if (uuid_.empty() && survey_.collections.contains(name_)) return {};
  Bson command = Bson::of("find", name_.table, "sort", Bson::of("_id", 1), "hint",
                          Bson::of("_id", 1), "singleBatch", true, "readConcern", concern);
  if (!uuid_.empty()) command.add("collectionUUID", Uuid{uuid_});
  options.view().for_each([&](const Element& option) { command.add(option.name(), option); });
  try {
    Bson reply = connection_.run(name_.schema, std::move(command));
    upper_bound_ = std::max(upper_bound_, reply["operationTime"].cluster_time().offset().next());
    if (!uuid_.empty() || !batch_in(reply)["0"]) return reply;
  } catch (const ServerError& error) {
    if (!error.is(ServerError::CollectionUuidMismatch)) throw;
  }
  survey_.is_suspect = true;
  throw RetryError{fmt::format("collection {} has been dropped, renamed or made", name_.text())};
}

void CollectionRows::read_pages(const KeyRange& range, const Bson& filter, const Bson& concern,
                                const OnRow& on_row) {
  const Bson through = compared("$lte", range.through);
  Bson after = compared("$gt", range.after);
  std::size_t left = range.limit == 0 ? SIZE_MAX : range.limit;
  // A reply is cut short at 16 MB without saying so, so only an empty one is the end.
  for (std::size_t page = range.limit == 0 ? 100 : left, found = 1; left > 0 && found > 0;) {
    const int wanted = static_cast<int>(std::min(page, left));
    const Bson reply = find(Bson::of("filter", Bson::of("$and", Array::of(after, through, filter)),
                                     "limit", wanted, "batchSize", wanted),
                            concern);
    Document last;
    found = 0;
    batch_in(reply).for_each([&](const Element& item) {
      last = item.document();
      ++found;
      on_row(row_.of(last["_id"], last));
    });
    if (last) after = compared("$gt", last["_id"]);
    left -= found;
    page =
        std::clamp<std::size_t>(kBytesPerPage * found / reply.view().bytes().size(), 1, 4 * page);
  }
}

void CollectionRows::read(const KeyRange& range, const OnRow& on_row) try {
  read_pages(range, users_filter(range.condition), majority(), on_row);
} catch (const ServerError& error) {
  if (range.condition.empty()) throw;
  // It is the condition's fault if the same member answers without it.
  find(Bson::of("limit", 1, "projection", Bson::of("_id", 1)), majority());
  throw StopError{error.what(), "correct the condition"};
}

void CollectionRows::read(std::span<const std::string> keys, const OnRow& on_row) {
  while (!keys.empty()) {
    const std::size_t count = std::min(keys.size(), kKeysPerQuery);
    read_pages({.limit = count}, among(keys.first(count)), majority(), on_row);
    keys = keys.subspan(count);
  }
}

void CollectionRows::read_as_of(ClusterTime time, const OnRow& on_row) try {
  read_pages({}, {}, Bson::of("level", "snapshot", "atClusterTime", time), on_row);
} catch (const ServerError& error) {
  if (!error.is(ServerError::SnapshotTooOld)) throw;
  throw PassingRefusal{
      fmt::format(
          "{} must be read as of one moment, and the source did not keep that for long enough",
          name_.text()),
      "db.adminCommand({setParameter: 1, minSnapshotHistoryWindowInSeconds: 3600})"};
}

std::string CollectionRows::key_further(const std::string& after, std::size_t rows) {
  const Bson reply =
      find(Bson::of("filter", compared("$gt", after), "projection", Bson::of("_id", 1), "skip",
                    static_cast<int>(rows - 1), "limit", 1),
           majority());
  const Element found = batch_in(reply)["0"];
  return found ? pack(row_.of(found["_id"], {}).first(1)) : "";
}

TableSize CollectionRows::size() {
  if (uuid_.empty()) return {};
  const Bson statistics = connection_.run(
      name_.schema, Bson::of("dataSize", name_.schema + '.' + name_.table, "estimate", true));
  return {static_cast<std::uint64_t>(statistics["numObjects"].integer()),
          static_cast<std::uint64_t>(statistics["size"].integer())};
}

// A delete that an election undid would leave its row behind for good.
void CollectionRows::remove(std::span<const std::string> keys) {
  do {
    const std::size_t count = std::min(keys.size(), kKeysPerQuery);
    const Bson reply =
        connection_.run(name_.schema,
                        Bson::of("delete", name_.table, "deletes",
                                 Array::of(Bson::of("q", among(keys.first(count)), "limit", 0)),
                                 "writeConcern", Bson::of("w", "majority", "wtimeout", 30'000)),
                        "readWrite");
    if (reply["writeErrors"] || reply["writeConcernError"])
      throw RetryError{fmt::format("the source did not delete from {}", name_.text())};
    keys = keys.subspan(count);
  } while (!keys.empty());
}

}  // namespace tidemark::mongodb
