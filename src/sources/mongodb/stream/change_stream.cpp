#include "sources/mongodb/stream/change_stream.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/units.h"

namespace tidemark::mongodb {
namespace {

constexpr std::size_t kBytesPerBatch = 2 * kMiB;
// While nothing changes, this is also how soon the stream shows that it has passed others' writes.
constexpr int kIdleWaitMs = 100;
// The server tries each name on each entry of the oplog, so with more it is cheaper to take all.
constexpr std::size_t kMostNamesInFilter = 64;

Document token_after(const Bson& reply) {
  return reply["cursor"]["postBatchResumeToken"].document();
}

}  // namespace

Bson ChangeStream::ddl_and_changes_to(const std::vector<std::string>& collections) {
  if (collections.size() > kMostNamesInFilter) return {};
  Array names;
  for (const std::string& name : collections) names.push(name);
  const Array ddl = Array::of("create", "modify", "drop", "rename");
  return Bson::of("$or", Array::of(Bson::of("ns.coll", Bson::of("$in", names)),
                                   Bson::of("operationType", Bson::of("$in", ddl))));
}

ChangeStream::ChangeStream(Connection& connection, Setup setup)
    : connection_{connection}, setup_{std::move(setup)} {}

Bson ChangeStream::open(const Bson& position) {
  Bson options = Bson::of("fullDocument", "whenAvailable", "fullDocumentBeforeChange",
                          "whenAvailable", "showExpandedEvents", true);
  if (!setup_.database) options.add("allChangesForCluster", true);
  position.view().for_each([&](const Element& member) { options.add(member.name(), member); });
  const Array stages =
      Array::of(Bson::of("$changeStream", options), Bson::of("$match", setup_.filter),
                Bson::of("$changeStreamSplitLargeEvent", Bson{}));
  return connection_.run(
      setup_.database.value_or("admin"),
      Bson::of("aggregate", 1, "pipeline", stages, "cursor", Bson::of("batchSize", batch_size_)));
}

Bson ChangeStream::fetch(bool waits, ClusterTime after) try {
  // An event's own token is refused once a new filter leaves that event out. A time never is.
  if (!last_reply_) return open(Bson::of("startAtOperationTime", setup_.start));
  std::optional<Bson> more = connection_.get_more();
  // Dropping the database invalidates its stream.
  if (!more) return open(Bson::of("startAfter", token_after(*last_reply_)));
  more->add("batchSize", batch_size_, "maxTimeMS", waits ? kIdleWaitMs : 1);
  return connection_.run(setup_.database.value_or("admin"), std::move(*more));
} catch (const ServerError& error) {
  const Lsn place = std::max(after, setup_.start).offset();
  if (error.is(ServerError::ChangeStreamHistoryLost))
    throw GapError{fmt::format("the source's oplog no longer has {}", place.text())};
  if (error.is(ServerError::UnknownStage))
    throw StopError{"the source is older than MongoDB 6.0.9", "upgrade it"};
  if (error.is(ServerError::BsonObjectTooLarge))
    throw GapError{fmt::format("a change after {} has a part that is over MongoDB's limit of 16 MB",
                               place.text())};
  throw;
}

// Fetches the next reply into `last_reply_`, and returns how many events it has.
std::size_t ChangeStream::take_reply() {
  last_reply_ =
      std::make_shared<const Bson>(ahead_.valid() ? ahead_.get() : fetch(true, last_change_));
  connection_.note_cursor((*last_reply_)["cursor"].document());
  std::size_t events = 0;
  batch_in(*last_reply_).for_each([&](const Element& /*event*/) { ++events; });
  if (events == 0) return 0;
  const std::size_t fitting = kBytesPerBatch * events / last_reply_->view().bytes().size();
  batch_size_ = std::clamp(static_cast<int>(fitting), 1, 4 * batch_size_);
  // Nothing marks the end of a transaction but the next event or an empty batch, so it does not
  // wait.
  ahead_ = std::async(std::launch::async, &ChangeStream::fetch, this, false, last_change_);
  return events;
}

Changes ChangeStream::next() {
  const std::size_t events = take_reply();
  const Bson& reply = *last_reply_;
  Changes changes{partial_replies_};
  changes.replies.push_back(last_reply_);
  bool is_whole = true;
  batch_in(reply).for_each([&](const Element& event) {
    is_whole = partial_.take(event.document());
    last_change_ = partial_.time;
    if (!is_whole) return;
    partial_replies_.clear();
    if (partial_.time.offset() >= setup_.from) changes.list.push_back(partial_);
    partial_ = {};
  });
  if (!is_whole) partial_replies_.push_back(last_reply_);

  // An empty batch means that the server has read the oplog to its end, at the token's time. But it
  // gives the time that was asked for until it has read further, even if it has not got there.
  const ClusterTime token = TokenHead::of(token_after(reply)).time;
  if (events == 0 || token > last_change_)
    complete_through_ = std::max(complete_through_, last_change_);
  if (events == 0 && token > setup_.start) complete_through_ = std::max(complete_through_, token);
  changes.complete_through = complete_through_;
  return changes;
}

}  // namespace tidemark::mongodb
