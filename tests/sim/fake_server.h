#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/event.h"
#include "sim/random.h"
#include "sources/postgres/slot.h"

namespace tidemark::sim {

inline constexpr std::size_t kTables = 3;

using Rows = std::map<int, int>;

struct Change {
  Op op = Op::Insert;
  TableId table = 0;
  int key = 0;
  int value = 0;

  void apply_to(Rows& rows) const;
};

struct Committed {
  Lsn commit_lsn;
  Lsn end_lsn;
  std::vector<Change> changes;
};

// A database with one slot and one walsender.
class FakeServer {
 public:
  struct Frame {
    enum class Kind : std::uint8_t { Begin, Change, Commit, Keepalive };

    Kind kind = Kind::Keepalive;
    const Committed* transaction = nullptr;
    std::size_t change = 0;
    Lsn position;
  };

  void commit_something(Random& random);
  void write_unpublished_wal(Random& random);

  [[nodiscard]] Lsn wal_end() const { return wal_end_; }
  [[nodiscard]] const std::vector<Committed>& history() const { return history_; }
  [[nodiscard]] const std::array<Rows, kTables>& tables() const { return tables_; }

  [[nodiscard]] const std::optional<postgres::Slot>& slot() const { return slot_; }
  void create_slot();
  void drop_slot() { slot_.reset(); }
  void invalidate_slot();
  void confirm(Lsn position);
  void checkpoint();
  // The slot goes back to where it was at the last checkpoint.
  void restart();

  void start_replication();
  Frame next_frame(Random& random);
  // Whether it was sent as the end of a transaction or in a keepalive, or is where the slot began.
  [[nodiscard]] bool announced(Lsn position) const { return announced_.contains(position); }

 private:
  Lsn wal_end_{1000};
  std::vector<Committed> history_;
  std::array<Rows, kTables> tables_;
  int next_value_ = 1;

  std::optional<postgres::Slot> slot_;
  Lsn checkpointed_;

  std::size_t next_transaction_ = 0;
  // 0 is the begin, then each change, then the commit.
  std::size_t next_part_ = 0;
  std::set<Lsn> announced_;
};

}  // namespace tidemark::sim
