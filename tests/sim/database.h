#pragma once

#include <array>
#include <map>
#include <set>
#include <vector>

#include "core/batch.h"
#include "os/wait.h"
#include "sim/random.h"

namespace tidemark::sim {

// Each table is (id, version, big). An update may leave `big` out, as PostgreSQL does a TOAST
// value.
struct StoredRow {
  std::size_t version = 0;
  std::size_t big = 0;
  std::size_t page = 0;
};
using Rows = std::map<std::size_t, StoredRow>;

// A row's values, spelled as the stream and every read give them.
class RowText {
 public:
  RowText(std::size_t key, const StoredRow& row);
  RowText(const RowText&) = delete;
  RowText& operator=(const RowText&) = delete;

  std::array<Value, 3> values;

 private:
  std::array<std::string, 3> texts_;
};

std::size_t number_in(Value value);

// A database with a log and one slot. A commit is in the log before reads show it.
class Database {
 public:
  static constexpr std::size_t kPages = 8;
  // Only ever inserted into.
  static constexpr TableId kKeyless = 2;

  struct Change {
    Xid xid = 0;
    Lsn commit;
    std::uint64_t seq = 0;
    bool is_last = false;
    TableId table = 0;
    Op op = Op::Insert;
    std::size_t key = 0;
    std::size_t old_key = 0;
    StoredRow row;
    std::optional<StoredRow> before;

    [[nodiscard]] Position position() const { return Position::change(commit, seq); }
    [[nodiscard]] Lsn commit_end() const { return Lsn{commit.offset() + 8}; }
    [[nodiscard]] bool leaves_big() const {
      return op == Op::Update && before && before->big == row.big;
    }
  };

  Database(Random& random, std::size_t tables);

  void commit(std::size_t changes);
  void write_unrelated_log() { advance(random_.below(2000)); }
  void reveal_one();
  void reveal(Xid xid) { unseen_.erase(xid); }
  void reveal_all() { unseen_.clear(); }

  [[nodiscard]] const std::vector<std::shared_ptr<const Table>>& shapes() const { return shapes_; }
  [[nodiscard]] const std::vector<Change>& log() const { return log_; }
  // The index of the first change at or after that position.
  [[nodiscard]] std::size_t index_of(Position position) const;
  [[nodiscard]] Lsn end() const { return end_; }
  [[nodiscard]] Rows visible_rows(TableId table) const;
  [[nodiscard]] std::set<Xid> unseen() const;

  // What has been confirmed, if there is a slot, and where that slot began.
  std::optional<Lsn> slot;
  Lsn slot_began;
  // Then `slot` is only the checkpoint that was last heard of, and log may be purged beyond it.
  bool pins_nothing = false;
  Lsn purged_below;
  // Connections fail.
  bool is_down = false;
  // Notified of new log.
  const Wakeup* listener = nullptr;

 private:
  void advance(std::size_t bytes);
  Change make_change(bool may_truncate);
  void wait_for_locks(const Change& change);

  Random& random_;
  std::vector<std::shared_ptr<const Table>> shapes_;
  std::vector<Rows> tables_;
  std::vector<Change> log_;
  Lsn end_{1000};
  Xid last_xid_ = 0;
  // With the index of each one's first change.
  std::map<Xid, std::size_t> unseen_;
};

}  // namespace tidemark::sim
