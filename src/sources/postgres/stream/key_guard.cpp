#include "sources/postgres/stream/key_guard.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "core/packed_row.h"
#include "os/log.h"
#include "sources/postgres/catalog/key_index.h"
#include "sources/postgres/catalog/repeated_keys.h"

namespace tidemark::postgres {
namespace {

using namespace std::chrono_literals;

// Beyond this many of one table, a repair stands in for the answers.
constexpr std::size_t kMostOpenKeys = 100'000;
constexpr Duration kPatienceForWriters = 100ms;
constexpr Duration kPauseAfterMissedCheck = 1s;

[[noreturn]] void doubt_keys_of(const SourceTable& table) {
  throw TablesOutdated{
      fmt::format("two partitions of {} may have shared a key", table.shape->name.text())};
}

}  // namespace

bool KeyGuard::Guarded::may_have_lost_a_row() const {
  return is_given_up || !awaited.empty() ||
         std::ranges::any_of(unchecked, [](const auto& key) { return key.second; });
}

// The survey's drift is in the state by now, so earlier doubts are dealt with.
KeyGuard::KeyGuard(const PostgresSurvey& survey, Notes notes, const std::stop_token& stop)
    : survey_{survey},
      notes_{std::move(notes)},
      sql_{survey.endpoint()},
      saved_{load_key_findings(notes_)} {
  for (const Oid oid : survey.schema().unfollowed) {
    if (saved_.contains(oid)) findings_[oid].repeated = saved_.at(oid).repeated;
  }
  std::map<Oid, std::string> due;
  for (const SourceTable& table : survey.schema().tables) {
    if (!table.may_repeat_keys || table.is_document()) continue;
    const TableLayout& layout = survey.layouts()[table.shape->id];
    const std::string state = fmt::format("{} {}", survey.tables[table.shape->id].listing,
                                          layout.logged_values_mended_at.text());
    guarded_[table.oid] = {&table, layout.logged_values_mended_at, state};
    const bool is_checked = saved_.contains(table.oid) && saved_.at(table.oid).checked_in == state;
    (is_checked ? findings_[table.oid].checked_in : due[table.oid]) = state;
  }
  save();
  for (const auto& [oid, state] : due) {
    check_all_keys(*guarded_.at(oid).table, stop);
    findings_[oid].checked_in = state;
    save();
  }
}

void KeyGuard::check_all_keys(const SourceTable& table, const std::stop_token& stop) try {
  log::info("checking that no two partitions of {} share a key", table.shape->name.text());
  Connection sql{survey_.endpoint(), Connection::Mode::Sql, stop};
  sql.give_way_on_locks();
  put_key_operators_on_path(sql, table);
  KeyPage page;
  const auto turn_page = [&] { page = check_key_page(sql, table, page.key); };
  sql.until_locks_are_free(turn_page);
  while (!page.key.empty() && !page.repeats) sql.until_locks_are_free(turn_page);
  if (!page.repeats) return;
  findings_[table.oid] = {.is_doubted = true, .repeated = page.key};
  save();
  doubt_keys_of(table);
} catch (const SqlError& error) {
  throw RetryError{
      fmt::format("cannot check the keys of {}: {}", table.shape->name.text(), error.message())};
}

void KeyGuard::vouch_for(const Batch* batch, Lsn through) {
  if (guarded_.empty()) return;
  if (batch != nullptr) {
    for (const Event& event : batch->events()) note(event);
  }
  through_ = through;
  settle(Clock::now());
}

void KeyGuard::tend(Instant now) {
  if (retry_at_ != Instant{}) settle(now);
  sql_.close_if_old(now);
  for (const auto& [oid, guarded] : guarded_) {
    if (guarded.is_given_up) doubt_keys_of(*guarded.table);
  }
}

void KeyGuard::require_settled() {
  retry_at_ = {};
  settle(Clock::now());
  for (const auto& [oid, guarded] : guarded_) {
    if (guarded.may_have_lost_a_row() || !guarded.unchecked.empty()) doubt_keys_of(*guarded.table);
  }
}

// A change under another key than the present one, or from before the table's last drift, is
// followed by a repair and a check of all keys anyway.
void KeyGuard::note(const Event& event) {
  const bool is_update = event.op == Op::Update;
  if (event.op != Op::Insert && event.op != Op::Delete && !is_update) return;
  const auto found = guarded_.find(event.table->relation);
  if (found == guarded_.end()) return;
  Guarded& guarded = found->second;
  const std::vector<std::size_t>& key = event.table->key;
  if (guarded.is_given_up || event.defect == Defect::LacksKey ||
      event.transaction->commit_lsn < guarded.mended_at ||
      key.size() != guarded.table->shape->key.size() || (is_update && !event.changes(key)))
    return;
  if (event.op != Op::Insert) guarded.unchecked[pack(event.old_row, key)] = true;
  if (event.op != Op::Delete) {
    const std::string brought = pack(event.new_row, key);
    guarded.unchecked[brought] = false;
    guarded.awaited.erase(brought);
  }
  const std::optional<Xid> writer = event.transaction->xid;
  if (writer && (writers_.empty() || writers_.back() != *writer)) writers_.push_back(*writer);
}

// A lost connection is thrown on, so that the batch is read again and leaves no question open.
void KeyGuard::settle(Instant now) {
  if (now >= retry_at_) {
    try {
      const bool can_check = are_writers_visible();
      for (auto& [oid, guarded] : guarded_) {
        if (can_check && !guarded.unchecked.empty()) check_changed_keys(guarded);
      }
      retry_at_ = can_check ? Instant{} : now + kPauseAfterMissedCheck;
    } catch (const LockBusy& error) {
      log::debug("cannot check the keys of partitions yet: {}", error.what());
      sql_.close();
      retry_at_ = now + kPauseAfterMissedCheck;
    }
  }
  const auto is_overdue = [this](const auto& awaited) { return awaited.second <= through_; };
  for (auto& [oid, guarded] : guarded_) {
    guarded.is_given_up =
        guarded.is_given_up || std::ranges::any_of(guarded.awaited, is_overdue) ||
        guarded.unchecked.size() + guarded.awaited.size() + writers_.size() > kMostOpenKeys;
    findings_[oid] = {guarded.unchecked.empty() ? guarded.state : "", guarded.may_have_lost_a_row(),
                      guarded.repeated};
  }
  save();
}

// A commit is in the stream a moment before other connections can see it.
bool KeyGuard::are_writers_visible() {
  const Instant deadline = Clock::now() + kPatienceForWriters;
  while (!writers_.empty() && !all_visible(sql_.get(), writers_)) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  writers_.clear();
  return true;
}

void KeyGuard::check_changed_keys(Guarded& guarded) {
  std::vector<std::string> keys;
  keys.reserve(guarded.unchecked.size());
  for (const auto& entry : guarded.unchecked) keys.push_back(entry.first);
  Connection& sql = sql_.get();
  sql.give_way_on_locks();
  std::map<std::size_t, KeyHolders> found;
  try {
    found = find_key_holders(sql, *guarded.table, keys);
  } catch (const SqlError& error) {
    log::info("cannot check the keys of {}: {}", guarded.table->shape->name.text(),
              error.message());
    guarded.is_given_up = true;
  }
  std::optional<Lsn> present;
  for (const auto& [place, holders] : found) {
    const std::string& key = keys.at(place);
    if (holders.are_several) {
      guarded.is_given_up = true;
      guarded.repeated.clear();
      for (const Value value : unpack(key)) guarded.repeated.emplace_back(value.text());
    } else if (holders.are_published && guarded.unchecked.at(key)) {
      if (!present) present = sql.query(fmt::format("SELECT {}", kInsertedWalEnd)).front().lsn(0);
      guarded.awaited.try_emplace(key, *present);
    }
  }
  guarded.unchecked.clear();
}

void KeyGuard::save() {
  if (findings_ == saved_) return;
  save_key_findings(notes_, findings_);
  saved_ = findings_;
}

}  // namespace tidemark::postgres
