#include "state/state_keeper.h"

#include <utility>

#include "state/state_json.h"

namespace tidemark {
namespace {

constexpr unsigned kStateFormat = 2;
constexpr const char* kWholeItem = "state.json";
constexpr const char* kProgressItem = "progress.json";
constexpr std::string_view kStateFix =
    "restore this state, or delete state.json to have every table loaded again";

std::string changes_item(std::size_t number) { return fmt::format("changes-{}.json", number); }

// The item's size, or zero if it does not follow on from what has been read.
std::size_t apply_item(const Items& items, const std::string& name, StoredState& stored) {
  const auto item = items.read(name);
  const auto apply = [&](const stored::Json& document) {
    if (document.at("id") != stored.id || document.at("after") != stored.changes) return false;
    apply_changes(document, stored.state);
    return true;
  };
  if (!item || !stored::parse(item->text, items.place(name), kStateFormat, kStateFix, apply))
    return 0;
  stored.saved = item->saved;
  return item->text.size();
}

}  // namespace

void Items::require_lease() const {
  if (!holds_lease()) throw RetryError{"this instance has lost its lease"};
}

std::optional<StoredState> read_state(const Items& items) {
  for (auto whole = items.read(kWholeItem); whole;) {
    StoredState stored =
        stored::parse(whole->text, items.place(kWholeItem), kStateFormat,
                      "restore this state, or delete it to have every table loaded again",
                      [&](const stored::Json& document) {
                        return StoredState{decode_state(document), whole->saved,
                                           document.value("id", ""), whole->text.size()};
                      });
    if (stored.id.empty()) return stored;
    while (const std::size_t size = apply_item(items, changes_item(stored.changes + 1), stored)) {
      ++stored.changes;
      stored.changes_bytes += size;
    }
    stored.has_progress = apply_item(items, kProgressItem, stored) > 0;
    // If the whole was written again meanwhile, some of its changes may have gone.
    const auto again = items.read(kWholeItem);
    if (again && again->text == whole->text) return stored;
    whole = again;
  }
  return std::nullopt;
}

StateKeeper::StateKeeper(Items& items, Runner& runner)
    : items_{items}, runner_{runner}, stored_{read_state(items).value_or(StoredState{})} {
  state_ = std::exchange(stored_.state, {});
}

std::uint64_t StateKeeper::generation() const {
  const std::scoped_lock lock{mutex_};
  return generation_;
}

void StateKeeper::edit(const std::function<void(State&)>& change) {
  const std::scoped_lock lock{mutex_};
  State changed = state_;
  change(changed);
  const auto has_same_copies = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.tables == b.second.tables &&
           a.second.unheld == b.second.unheld;
  };
  unsaved_.whole = unsaved_.whole || changed.source != state_.source ||
                   changed.epoch != state_.epoch || changed.former_epoch != state_.former_epoch ||
                   !std::ranges::equal(changed.sinks, state_.sinks, has_same_copies);
  unsaved_.progress = unsaved_.progress || changed != state_;
  state_ = std::move(changed);
  ++generation_;
}

bool StateKeeper::edit_sink(const std::string& sink, std::uint64_t generation,
                            const std::function<void(SinkRecord&)>& change) {
  const std::scoped_lock lock{mutex_};
  const auto found = state_.sinks.find(sink);
  if (generation != generation_ || found == state_.sinks.end()) return false;
  SinkRecord& record = found->second;
  SinkRecord changed = record;
  change(changed);
  unsaved_.progress = unsaved_.progress || changed.lane != record.lane;
  unsaved_.whole = unsaved_.whole || changed.unheld != record.unheld;
  for (const auto& [table, copy] : record.tables)
    unsaved_.whole = unsaved_.whole || !changed.tables.contains(table);
  for (const auto& [table, copy] : changed.tables) {
    if (!record.tables.contains(table) || record.tables.at(table) != copy)
      unsaved_.copies.emplace(sink, table);
  }
  record = std::move(changed);
  return true;
}

bool StateKeeper::edit_copy(const CopyName& name, const Epoch& epoch,
                            const std::function<void(CopyRecord&)>& change) {
  const std::scoped_lock lock{mutex_};
  if (state_.epoch != epoch || state_.find_copy(name.first, name.second) == nullptr) return false;
  change(state_.sinks.at(name.first).tables.at(name.second));
  unsaved_.copies.insert(name);
  return true;
}

void StateKeeper::edit_progress(const std::function<void(State&)>& change) {
  const std::scoped_lock lock{mutex_};
  change(state_);
  unsaved_.progress = true;
}

bool StateKeeper::edit_lane(const std::string& sink,
                            const std::function<void(LaneRecord&)>& change) {
  const std::scoped_lock lock{mutex_};
  const auto found = state_.sinks.find(sink);
  if (found == state_.sinks.end()) return false;
  const LaneRecord before = found->second.lane;
  change(found->second.lane);
  unsaved_.progress = unsaved_.progress || found->second.lane != before;
  return true;
}

void StateKeeper::save() { write(false); }

void StateKeeper::save_whole() { write(true); }

void StateKeeper::write(bool wants_whole) {
  const std::scoped_lock saving{save_mutex_};
  std::unique_lock lock{mutex_};
  const Unsaved unsaved = std::exchange(unsaved_, {});
  const bool has_news = unsaved.whole || unsaved.progress || !unsaved.copies.empty();
  if (!has_news && (!wants_whole || (stored_.changes == 0 && !stored_.has_progress))) return;
  const bool is_whole = wants_whole || unsaved.whole || stored_.id.empty() ||
                        (!unsaved.copies.empty() && stored_.changes_bytes >= stored_.whole_bytes);
  stored::Json fields = is_whole ? encode_state(state_) : encode_changes(state_, unsaved.copies);
  lock.unlock();

  // A write that fails may have happened even so, and only a new whole is right either way.
  const std::string id = std::exchange(stored_.id, {});
  fields["id"] = is_whole ? runner_.random_id() : id;
  if (!is_whole) fields["after"] = stored_.changes;
  const bool adds_changes = !is_whole && !unsaved.copies.empty();
  const std::string text = stored::text_of(kStateFormat, fields);
  const std::string item = adds_changes ? changes_item(stored_.changes + 1) : kProgressItem;
  try {
    items_.write(is_whole ? kWholeItem : item, text);
  } catch (...) {
    lock.lock();
    unsaved_.whole = true;
    throw;
  }
  stored_.id = fields["id"];
  if (is_whole) {
    stored_.whole_bytes = text.size();
    stored_.changes_bytes = 0;
    discard_changes(std::exchange(stored_.changes, 0));
  } else if (adds_changes) {
    ++stored_.changes;
    stored_.changes_bytes += text.size();
  } else {
    stored_.has_progress = true;
  }
}

void StateKeeper::discard_changes(std::size_t count) {
  for (; count > 0; --count) items_.discard(changes_item(count));
  if (std::exchange(stored_.has_progress, false)) items_.discard(kProgressItem);
}

}  // namespace tidemark
