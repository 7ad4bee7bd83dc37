#include "sim/database.h"

#include <fmt/core.h>

#include <ranges>

#include "core/numbers.h"

namespace tidemark::sim {
namespace {

constexpr std::size_t kKeys = 40;
constexpr std::size_t kLogBytesOfChange = 100;

std::shared_ptr<const Table> shape_of(TableId id) {
  const auto text = std::make_shared<Type>(Type{TypeKind::Text, "text"});
  const auto table = std::make_shared<Table>();
  table->id = id;
  table->name = {"public", fmt::format("t{}", id)};
  table->relation = static_cast<Oid>(100 + id);
  table->columns = {{"id", text}, {"version", text}, {"big", text}};
  if (id != Database::kKeyless) table->key = table->declared_key = {0};
  return table;
}

}  // namespace

RowText::RowText(std::size_t key, const StoredRow& row)
    : texts_{std::to_string(key), std::to_string(row.version), fmt::format("{:0100}", row.big)} {
  values = {Value{texts_[0]}, Value{texts_[1]}, Value{texts_[2]}};
}

std::size_t number_in(Value value) { return parse_integer<std::size_t>(value.text()).value_or(0); }

Database::Database(Random& random, std::size_t tables) : random_{random}, tables_(tables) {
  for (TableId id = 0; id < tables; ++id) {
    shapes_.push_back(shape_of(id));
    for (std::size_t key = 0; key < kKeys; ++key) {
      if (!random.one_in(4)) tables_[id][key] = {0, 1'000'000 + key, random.below(kPages)};
    }
  }
}

void Database::advance(std::size_t bytes) {
  end_ = Lsn{end_.offset() + bytes};
  if (listener != nullptr) listener->notify();
}

Database::Change Database::make_change(bool may_truncate) {
  const std::size_t version = log_.size() + 1;
  Change change{
      .table = tables_.size() > kKeyless && random_.one_in(12) ? kKeyless : random_.below(2),
      .row = {version, version, random_.below(kPages)}};
  change.key = change.old_key = change.table == kKeyless ? kKeys + version : random_.below(kKeys);
  const Rows& rows = tables_[change.table];
  if (!rows.contains(change.key)) return change;
  change.before = rows.at(change.key);
  change.op = random_.one_in(5) ? Op::Delete : Op::Update;
  if (may_truncate && random_.one_in(60)) change.op = Op::Truncate;
  if (change.op != Op::Update) return change;
  if (random_.one_in(2)) change.row.big = rows.at(change.key).big;
  if (const std::size_t other = random_.below(kKeys); !rows.contains(other)) change.key = other;
  return change;
}

// A row stays locked until its commit is visible.
void Database::wait_for_locks(const Change& change) {
  std::erase_if(unseen_, [&](const auto& commit) {
    for (std::size_t i = commit.second; i < log_.size() && log_[i].xid == commit.first; ++i) {
      const auto is_held = [&](std::size_t key) {
        return key == log_[i].key || key == log_[i].old_key;
      };
      if (log_[i].table == change.table &&
          (change.op == Op::Truncate || is_held(change.key) || is_held(change.old_key)))
        return true;
    }
    return false;
  });
}

void Database::commit(std::size_t changes) {
  // Its record may come straight after the last commit, or after a snapshot's point.
  if (!random_.one_in(4)) advance(changes * kLogBytesOfChange);
  const std::size_t first = log_.size();
  ++last_xid_;
  for (std::size_t seq = 1; seq <= changes; ++seq) {
    Change change = make_change(changes == 1);
    change.xid = last_xid_;
    change.commit = end_;
    change.seq = seq;
    change.is_last = seq == changes;
    wait_for_locks(change);
    Rows& rows = tables_[change.table];
    rows.erase(change.old_key);
    if (change.op == Op::Truncate) rows.clear();
    if (change.op == Op::Insert || change.op == Op::Update) rows[change.key] = change.row;
    log_.push_back(change);
  }
  // Reads of the table would wait for a truncate.
  if (log_.back().op != Op::Truncate && random_.one_in(2)) unseen_[last_xid_] = first;
  advance(8);
}

void Database::reveal_one() {
  if (!unseen_.empty())
    unseen_.erase(
        std::next(unseen_.begin(), static_cast<std::ptrdiff_t>(random_.below(unseen_.size()))));
}

std::size_t Database::index_of(Position position) const {
  return std::ranges::lower_bound(log_, position, {}, &Change::position) - log_.begin();
}

Rows Database::visible_rows(TableId table) const {
  Rows rows = tables_[table];
  for (std::size_t i = log_.size(); !unseen_.empty() && i-- > unseen_.begin()->second;) {
    const Change& change = log_[i];
    if (change.table != table || !unseen_.contains(change.xid)) continue;
    rows.erase(change.key);
    if (change.before) rows[change.old_key] = *change.before;
  }
  return rows;
}

std::set<Xid> Database::unseen() const {
  const auto xids = unseen_ | std::views::keys;
  return {xids.begin(), xids.end()};
}

}  // namespace tidemark::sim
