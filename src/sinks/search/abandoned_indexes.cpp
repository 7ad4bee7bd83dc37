#include "sinks/search/abandoned_indexes.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <utility>

#include "os/log.h"
#include "sinks/search/rebuild.h"

namespace tidemark::search {
namespace {

// The version with which to delete a document, or nothing to leave it.
using DeleteVersion = std::function<std::optional<std::int64_t>(const Hit&)>;

void remove_own_documents(const AbandonedIndexes::Means& means, const Table& shape,
                          const Index& index, const DeleteVersion& version_for) {
  const Transaction none{.source = EventSource::Refresh};
  const Event truncate{.op = Op::Truncate, .table = &shape, .transaction = &none};
  for_each_hit(means.cluster, index.name(), index.own_documents(), [&](const Hit& hit) {
    if (const auto version = version_for(hit))
      means.bulk.remove({truncate, index.name(), hit.id, *version});
    means.receipts.still_working();
  });
  means.bulk.send();
  refresh_index(means.cluster, index.name());
}

// Nothing if another writer has taken it over, or the name now leads to an index that we write.
std::optional<Index> find_abandoned(Cluster& cluster, const AbandonedIndexes::LiveTables& live,
                                    const std::string& name, const Claimant& writer) {
  std::optional<Index> index;
  try {
    index.emplace(cluster, name, writer);
  } catch (const StopError& error) {
    log::warning("index {} stays as it is, and may show what is now hidden: {}", name,
                 error.cause());
    return std::nullopt;
  }
  const Claim& claim = index->our_claim();
  const bool is_live = std::ranges::any_of(live, [&](const auto& table) {
    return table.second.live().index.our_claim().uuid == claim.uuid;
  });
  if (!index->is_ours() || is_live || claim.source != writer.source || claim.sink != writer.sink)
    return std::nullopt;
  return index;
}

}  // namespace

void AbandonedIndexes::add_former(std::shared_ptr<const Table> shape, Index index) {
  former_.push_back({std::move(shape), std::move(index)});
}

void AbandonedIndexes::empty_former(const Means& means) const {
  for (const auto& [shape, index] : former_) {
    if (!index.is_ours()) continue;
    remove_own_documents(means, *shape, index, [](const Hit& hit) { return hit.version + 1; });
    log::info("emptied index {}, because {} has been renamed", index.name(), shape->name.text());
  }
}

void AbandonedIndexes::find_exposed(const SinkContext& context, const SinkTable& table,
                                    const WrittenIndexes& written,
                                    const WrittenIndexes::Contents& live) {
  if (table.hidings.hidden.empty()) return;
  std::set<std::string> names{table.shape->name.text()};
  for (const TableName& other : table.shape->other_names) names.insert(other.text());
  for (const auto& [index, then] : written.contents()) {
    if (live.contains(index) || !names.contains(then.table) ||
        !table.hidings.may_hide_more_than(then.hidings))
      continue;
    // The sink's `shared` speaks only of the indexes that it writes now.
    exposed_.push_back(
        {index,
         table.shape,
         {.pipeline = context.pipeline, .source = context.source.name(), .sink = then.sink}});
  }
}

void AbandonedIndexes::empty_exposed(const Means& means, const LiveTables& live,
                                     WrittenIndexes& written) {
  for (; !exposed_.empty(); exposed_.pop_back()) {
    const Exposed& old = exposed_.back();
    if (const std::string next = empty_if_ours(means, live, old, old.index); !next.empty())
      empty_if_ours(means, live, old, rebuilt_name(old.index, next));
    written.forget_content(old.index);
  }
}

// Another sink may be taking the index over. It claims before it writes, so the claim is read again
// once the scan has fixed its hits, and each delete has the version of its hit.
std::string AbandonedIndexes::empty_if_ours(const Means& means, const LiveTables& live,
                                            const Exposed& old, const std::string& name) {
  const auto find = [&] { return find_abandoned(means.cluster, live, name, old.writer); };
  const std::optional<Index> index = find();
  if (!index) return {};
  std::optional<bool> is_still_ours;
  remove_own_documents(means, *old.shape, *index, [&](const Hit& hit) {
    if (!is_still_ours) is_still_ours = find().has_value();
    return *is_still_ours ? std::optional{hit.version} : std::nullopt;
  });
  if (is_still_ours.value_or(false))
    log::info("emptied index {}, because more of {} is now hidden", name, old.shape->name.text());
  return index->our_claim().next;
}

}  // namespace tidemark::search
