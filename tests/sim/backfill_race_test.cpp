// Chunks race the stream, on a server whose commits become visible some time after they are in the
// WAL, and in another order.
#include <gtest/gtest.h>

#include <array>
#include <deque>
#include <map>

#include "copy/chunk_order.h"
#include "core/numbers.h"
#include "sim/random.h"
#include "sources/postgres/visibility.h"

namespace tidemark::sim {
namespace {

// Each of these must be caught, or the simulation proves nothing.
enum class Shortcut : std::uint8_t { None, TrustWalOrder, SendAtOnce, KeepOvertakenRows };

class BackfillRace {
 public:
  BackfillRace(std::uint64_t seed, Shortcut shortcut) : random_{seed}, shortcut_{shortcut} {
    table_->columns = {{"id"}, {"version"}};
    table_->key = {0};
    for (std::size_t key = 0; key < kKeys; ++key) visible_[key] = 0;
  }

  // Whether the sink never went back in time, and ended equal to the source.
  bool ends_right() {
    const std::size_t stream_odds = random_.between(1, 4);
    while (cursor_ < kKeys || !chunks_.empty()) {
      if (random_.one_in(2)) commit();
      if (!unseen_.empty() && random_.one_in(2)) reveal(random_.below(unseen_.size()));
      if (random_.one_in(stream_odds)) stream();
      if (random_.one_in(8)) read_chunk();
      if (random_.one_in(3)) offer_chunk();
    }
    while (!unseen_.empty()) reveal(0);
    while (streamed_ < wal_.size()) stream();
    return !went_back_ && sink_ == visible_;
  }

 private:
  static constexpr std::size_t kKeys = 24;
  static constexpr std::size_t kChunkKeys = 4;
  // By key, the number of the commit that wrote it.
  using Rows = std::map<std::size_t, std::size_t>;

  struct Commit {
    Op op;
    std::size_t key;
    std::size_t old_key;
  };

  struct View final : ReadView {
    postgres::Visibility visibility;
    Lsn end;

    [[nodiscard]] bool surely_shows(Xid xid, Lsn /*commit*/) const override {
      return visibility.shows(xid);
    }
    [[nodiscard]] Lsn upper_bound() const override { return end; }
  };

  struct HeldChunk {
    std::unique_ptr<Batch> rows = std::make_unique<Batch>();
    std::shared_ptr<View> view = std::make_shared<View>();
  };

  // They wrap around on the way.
  static Xid xid_of(std::size_t index) {
    return index < 5 ? static_cast<Xid>(index - 5) : static_cast<Xid>(index - 2);
  }

  static void apply(const Commit& commit, std::size_t version, Rows& rows) {
    if (commit.op == Op::Truncate) rows.clear();
    rows.erase(commit.old_key);
    if (commit.op == Op::Insert || commit.op == Op::Update) rows[commit.key] = version;
  }

  void commit() {
    const std::size_t old_key = random_.below(kKeys);
    Commit next{Op::Update, old_key, old_key};
    if (random_.one_in(40)) {
      next.op = Op::Truncate;
    } else if (!visible_.contains(old_key)) {
      next.op = Op::Insert;
    } else if (random_.one_in(3)) {
      next.op = Op::Delete;
    } else if (const std::size_t key = random_.below(kKeys); !visible_.contains(key)) {
      next.key = key;
    }
    // Locks are held until a commit is visible.
    for (const std::size_t index : unseen_) {
      const Commit& other = wal_[index];
      const auto holds = [&](std::size_t key) { return key == other.key || key == other.old_key; };
      if (next.op == Op::Truncate || other.op == Op::Truncate || holds(next.key) ||
          holds(next.old_key))
        return;
    }
    unseen_.push_back(wal_.size());
    wal_.push_back(next);
  }

  void reveal(std::size_t which) {
    apply(wal_[unseen_[which]], unseen_[which] + 1, visible_);
    unseen_.erase(unseen_.begin() + static_cast<std::ptrdiff_t>(which));
  }

  void add_to(Batch& batch, const Commit& change, std::size_t version) const {
    const std::array texts{std::to_string(change.key), std::to_string(change.old_key),
                           std::to_string(version)};
    const std::array after{Value{texts[0]}, Value{texts[2]}};
    const std::array before{Value{texts[1]}, Value{Value::Kind::Absent}};
    Event event{.op = change.op, .table = table_.get()};
    if (change.op == Op::Delete || change.key != change.old_key) event.old_row = before;
    if (change.op != Op::Delete && change.op != Op::Truncate) event.new_row = after;
    batch.add(event);
  }

  void note_version(std::size_t key, std::size_t version) {
    went_back_ = went_back_ || version < newest_[key];
    newest_[key] = version;
  }

  void stream() {
    if (streamed_ == wal_.size()) return;
    const Commit& change = wal_[streamed_];
    Batch batch;
    batch.enter({.xid = xid_of(streamed_)});
    add_to(batch, change, ++streamed_);
    order_.observe(batch);
    apply(change, streamed_, sink_);
    for (std::size_t key = 0; key < kKeys; ++key) {
      if (change.op == Op::Truncate || key == change.key || key == change.old_key)
        note_version(key, streamed_);
    }
  }

  void read_chunk() {
    if (cursor_ >= kKeys || chunks_.size() == 3) return;
    HeldChunk chunk;
    chunk.view->visibility = {xid_of(wal_.size())};
    chunk.view->end = Lsn{wal_.size()};
    for (const std::size_t index : unseen_) {
      if (shortcut_ != Shortcut::TrustWalOrder)
        chunk.view->visibility.in_progress.push_back(xid_of(index));
    }
    chunk.rows->enter({});
    for (const auto& [key, version] : visible_) {
      if (key >= cursor_ && key < cursor_ + kChunkKeys)
        add_to(*chunk.rows, {Op::Read, key, key}, version);
    }
    cursor_ += kChunkKeys;
    chunks_.push_back(std::move(chunk));
  }

  void offer_chunk() {
    if (chunks_.empty()) return;
    HeldChunk& chunk = chunks_.front();
    order_.forget_shown(chunk.view);
    if (Lsn{streamed_} < chunk.view->upper_bound() && shortcut_ != Shortcut::SendAtOnce) return;
    const std::unique_ptr<Batch> rows = std::move(chunk.rows);
    if (shortcut_ != Shortcut::KeepOvertakenRows)
      order_.remove_overtaken(*rows, *chunk.view, table_->key);
    for (const Event& row : rows->events()) {
      const std::size_t key = parse_integer<std::size_t>(row.new_row[0].text()).value_or(kKeys);
      sink_[key] = parse_integer<std::size_t>(row.new_row[1].text()).value_or(0);
      note_version(key, sink_[key]);
    }
    chunks_.pop_front();
  }

  Random random_;
  Shortcut shortcut_;
  std::shared_ptr<Table> table_ = std::make_shared<Table>();
  ChunkOrder order_{0, kMiB};
  std::vector<Commit> wal_;
  std::vector<std::size_t> unseen_;
  Rows visible_;
  std::size_t streamed_ = 0;
  std::size_t cursor_ = 0;
  std::deque<HeldChunk> chunks_;
  Rows sink_;
  Rows newest_;
  bool went_back_ = false;
};

TEST(BackfillRace, NoOlderRowReplacesANewerOne) {
  for (std::uint64_t seed = 0; seed < 10'000; ++seed) {
    ASSERT_TRUE(BackfillRace(seed, Shortcut::None).ends_right()) << "seed " << seed;
  }
}

TEST(BackfillRace, EachShortcutIsCaught) {
  for (const Shortcut shortcut :
       {Shortcut::TrustWalOrder, Shortcut::SendAtOnce, Shortcut::KeepOvertakenRows}) {
    bool caught = false;
    for (std::uint64_t seed = 0; seed < 1000 && !caught; ++seed)
      caught = !BackfillRace(seed, shortcut).ends_right();
    EXPECT_TRUE(caught) << static_cast<int>(shortcut);
  }
}

}  // namespace
}  // namespace tidemark::sim
