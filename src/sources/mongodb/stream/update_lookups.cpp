#include "sources/mongodb/stream/update_lookups.h"

#include <algorithm>
#include <ranges>

#include "core/units.h"
#include "sources/mongodb/values/keys.h"

namespace tidemark::mongodb {
namespace {

constexpr std::size_t kBytesPerRun = kMiB;
constexpr std::size_t kMostKeysPerRun = 2000;

}  // namespace

bool UpdateLookups::lacks_document(const Change& change) const {
  return change.kind == Change::Kind::Update && !change.after && change.lookup == Lookup::None &&
         is_followed_(change);
}

void UpdateLookups::complete(Changes changes, const std::function<void(Changes)>& pass_on) {
  const auto is_lacking = [this](const Change& change) { return lacks_document(change); };
  while (std::ranges::any_of(changes.list, is_lacking)) {
    Changes run{changes.replies, changes.list};
    const std::size_t done = complete_front(run.list, run);
    run.list.resize(done);
    changes.list.erase(changes.list.begin(), changes.list.begin() + std::ssize(run.list));
    pass_on(std::move(run));
  }
  pass_on(std::move(changes));
}

// Gives the number of leading changes that lack nothing now.
std::size_t UpdateLookups::complete_front(std::span<Change> changes, Changes& run) {
  // A rename leaves one collection with changes under two names.
  std::map<std::pair<std::string_view, std::string_view>, Wanted> by_collection;
  std::size_t keys = 0;
  for (Change& change : changes) {
    if (keys == keys_per_run_) break;
    if (!lacks_document(change)) continue;
    std::vector<Change*>& of_key =
        by_collection[{change.uuid, change.collection}][key_text(change.key["_id"])];
    keys += of_key.empty() ? 1 : 0;
    of_key.push_back(&change);
  }
  bytes_found_ = 0;
  for (Wanted& wanted : by_collection | std::views::values) {
    while (!wanted.empty() && bytes_found_ < 4 * kBytesPerRun &&
           look_up(wanted, changes.back().time, run)) {
    }
  }
  const auto done = static_cast<std::size_t>(
      std::ranges::find_if(changes, [this](const Change& one) { return lacks_document(one); }) -
      changes.begin());
  const std::size_t fitting = kBytesPerRun * keys / std::max<std::size_t>(bytes_found_, 1);
  keys_per_run_ =
      done == 0 ? 1
                : std::clamp<std::size_t>(fitting, 1, std::min(4 * keys_per_run_, kMostKeysPerRun));
  return done;
}

// A reply may be cut short at 16 MB, so only an empty one shows that the rest are gone. False if it
// has settled none.
bool UpdateLookups::look_up(Wanted& wanted, ClusterTime after, Changes& run) {
  Array ids;
  for (const auto& changes : wanted | std::views::values) ids.push(changes.front()->key["_id"]);
  const Change& first = *wanted.begin()->second.front();
  Document found;
  try {
    // By now the name may be another collection's, whose documents other rules may hide.
    run.replies.push_back(std::make_shared<const Bson>(
        connection_.run(std::string{first.database},
                        Bson::of("find", first.collection, "collectionUUID", Uuid{first.uuid},
                                 "filter", Bson::of("_id", Bson::of("$in", ids)), "batchSize",
                                 static_cast<int>(ids.size()), "singleBatch", true, "readConcern",
                                 Bson::of("level", "majority", "afterClusterTime", after)))));
    found = batch_in(*run.replies.back());
  } catch (const ServerError& error) {
    if (!error.is(ServerError::CollectionUuidMismatch)) throw;
  }
  bytes_found_ += found.bytes().size();
  const auto settle = [](const std::vector<Change*>& changes, Document document) {
    for (Change* const change : changes) {
      change->after = document;
      change->lookup = document ? Lookup::Found : Lookup::Gone;
    }
  };
  found.for_each([&](const Element& item) {
    if (const auto changes = wanted.extract(key_text(item["_id"])))
      settle(changes.mapped(), item.document());
  });
  // Under a collation, what is found may be a new document whose key is spelled otherwise.
  if (!found["0"] || ids.size() == 1) {
    for (const auto& changes : wanted | std::views::values) settle(changes, {});
    wanted.clear();
  }
  return wanted.size() < ids.size();
}

}  // namespace tidemark::mongodb
