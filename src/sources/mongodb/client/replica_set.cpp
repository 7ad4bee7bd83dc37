#include "sources/mongodb/client/replica_set.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "os/wait.h"
#include "sources/mongodb/values/keys.h"

namespace tidemark::mongodb {
namespace {

using namespace std::chrono_literals;

// MongoDB 6.0's, whose events first say which collection they are of, whatever it is called.
constexpr std::int64_t kLeastWireVersion = 17;

void require_replica_set(const Bson& hello) {
  if (hello["msg"].text() == "isdbgrid")
    throw StopError{"the source is a sharded cluster, which Tidemark cannot follow",
                    "name a replica set that is not a shard"};
  if (hello["maxWireVersion"].integer() < kLeastWireVersion)
    throw StopError{"the source is older than MongoDB 6.0.9", "upgrade it"};
  if (hello["setName"]) return;
  if (hello["isreplicaset"])
    throw StopError{"the source's replica set has not been initiated", "rs.initiate()"};
  throw StopError{"the source is a standalone server, which has no change stream",
                  "restart mongod with --replSet rs0, and run rs.initiate(); one member is enough"};
}

}  // namespace

Hello Hello::of(Connection& connection) {
  const Bson hello = connection.run("admin", Bson::of("hello", 1));
  require_replica_set(hello);
  // A chunk that moves leaves no event in a shard's stream. Only a shard has the first field.
  if (hello["isImplicitDefaultMajorityWC"] || hello["configsvr"])
    throw StopError{"the source is a part of a sharded cluster, which Tidemark cannot follow",
                    "name a replica set that is not a shard"};
  std::vector<std::string> members;
  hello["hosts"].document().for_each(
      [&](const Element& host) { members.emplace_back(host.text()); });
  std::ranges::sort(members);
  Hello said{fmt::format("{}/{}", hello["setName"].text(), join(members)),
             key_text(hello["topologyVersion"]["processId"]),
             hello["isWritablePrimary"].is_true(),
             hello["lastWrite"]["opTime"]["ts"].cluster_time(),
             hello["lastWrite"]["majorityOpTime"]["ts"].cluster_time(),
             Timestamp{std::chrono::milliseconds{hello["localTime"].milliseconds()}}};
  if (said.majority_write == ClusterTime{})
    throw RetryError{"the source's replica set has yet to commit anything with a majority"};
  return said;
}

Hello await_majority(Connection& connection, const std::stop_token& stop) {
  Hello hello = Hello::of(connection);
  const Instant deadline = Clock::now() + 10s;
  for (const ClusterTime written = hello.last_write; hello.majority_write < written;) {
    if (Clock::now() > deadline)
      throw RetryError{"the source's writes do not reach a majority of its members"};
    sleep_or_cancel(5ms, stop);
    hello = Hello::of(connection);
  }
  return hello;
}

std::optional<ClusterTime> oplog_entry_from(Connection& connection, ClusterTime time) {
  const Bson found = connection.run(
      "local", Bson::of("find", "oplog.rs", "filter", Bson::of("ts", Bson::of("$gte", time)),
                        "projection", Bson::of("ts", 1), "limit", 1, "singleBatch", true));
  const Element entry = batch_in(found)["0"];
  return entry ? std::optional{entry["ts"].cluster_time()} : std::nullopt;
}

// The server would start a stream at a time that a restored or another set's oplog merely spans.
// But a time that it gives as committed can fall just before an entry, so the second must do.
std::optional<std::string> gap_after(Connection& connection, ClusterTime time) {
  const std::optional<ClusterTime> next = oplog_entry_from(connection, time);
  if (!next)
    throw RetryError{
        fmt::format("the source has yet to reach {}, which was read before", time.offset().text())};
  if (next != time && next == oplog_entry_from(connection, {}))
    return fmt::format("the source's oplog now begins at {}, and {} is needed",
                       next->offset().text(), time.offset().text());
  if (next->seconds() == time.seconds()) return std::nullopt;
  return fmt::format(
      "the source was restored, or is another replica set: its oplog lacks {}, which was read",
      time.offset().text());
}

Duration oplog_margin(Connection& connection, ClusterTime needed, ClusterTime newest) {
  constexpr double kSecondsInYear = 365.0 * 24 * 3600;
  const Bson statistics = connection.run(
      "local", Bson::of("aggregate", "oplog.rs", "pipeline",
                        Array::of(Bson::of("$collStats", Bson::of("storageStats", Bson{})),
                                  Bson::of("$project", Bson::of("storageStats.size", 1,
                                                                "storageStats.maxSize", 1))),
                        "cursor", Bson{}));
  const Element sizes = batch_in(statistics)["0"]["storageStats"];
  const auto used = static_cast<double>(std::max<std::int64_t>(sizes["size"].integer(), 1));
  const double room = std::max(static_cast<double>(sizes["maxSize"].integer()) - used, 0.0);
  const ClusterTime oldest = oplog_entry_from(connection, {}).value_or(newest);
  if (needed < oldest) return {};
  const double span = 1.0 + newest.seconds() - oldest.seconds();
  const double seconds = needed.seconds() - oldest.seconds() + (span * room / used);
  return std::chrono::seconds{static_cast<std::int64_t>(std::min(seconds, kSecondsInYear))};
}

}  // namespace tidemark::mongodb
