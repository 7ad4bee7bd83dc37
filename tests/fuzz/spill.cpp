#include "sources/postgres/stream/spill.h"

#include <set>

#include "core/units.h"
#include "fuzz/target.h"

namespace tidemark::fuzz {
namespace {

// Plays a transaction into a Spill, and into a model that remembers where each savepoint began.
class SpilledTransaction {
 public:
  explicit SpilledTransaction(Xid top) : next_xid_{top + 1}, top_{top} {}

  void append(std::size_t size) {
    const Xid xid = savepoints_.empty() ? top_ : savepoints_.back().xid;
    const Lsn lsn{++appended_};
    kept_.push_back({xid, lsn, 'I' + std::string(size, static_cast<char>(appended_))});
    spill_.append(xid, {kept_.back().bytes, lsn});
  }

  void savepoint(Xid ids_taken_by_others) {
    next_xid_ += ids_taken_by_others;
    savepoints_.push_back({next_xid_++, kept_.size()});
  }

  void release() {
    if (!savepoints_.empty()) savepoints_.pop_back();
  }

  void roll_back(std::size_t choice) {
    if (savepoints_.empty()) return;
    const std::size_t depth = choice % savepoints_.size();
    spill_.roll_back(savepoints_[depth].xid);
    kept_.resize(savepoints_[depth].messages_before);
    savepoints_.resize(depth);
  }

  void rest() { spill_.rest(); }

  void commit(std::size_t subxids_at_once) {
    std::set<Xid> given;
    while (true) {
      const std::vector<Xid> some = spill_.take_subxids(subxids_at_once);
      if (some.empty()) break;
      ensure(some.size() <= subxids_at_once, "no more ids come than were asked for");
      given.insert(some.begin(), some.end());
    }
    std::set<Xid> surviving;
    for (const Kept& expected : kept_) {
      if (expected.xid != top_) surviving.insert(expected.xid);
      const auto message = spill_.read_next();
      ensure(message && message->bytes == expected.bytes && message->lsn == expected.lsn,
             "what was not rolled back is read back, in order");
    }
    ensure(!spill_.read_next(), "what was rolled back is gone");
    ensure(given == surviving, "the ids are those of the surviving subtransactions");
  }

 private:
  struct Kept {
    Xid xid = 0;
    Lsn lsn;
    std::string bytes;
  };
  struct Savepoint {
    Xid xid = 0;
    std::size_t messages_before = 0;
  };

  Xid next_xid_;
  Xid top_;
  postgres::Spill spill_{scratch_directory(), top_, Lsn{}};
  std::uint64_t appended_ = 0;
  std::vector<Kept> kept_;
  std::vector<Savepoint> savepoints_;
};

void fuzz_spill(Input input) {
  // Close to where ids wrap around, and to where they change sign.
  const Xid edge = input.below(2) == 0 ? 0 : 0x8000'0000;
  SpilledTransaction transaction{edge - input.byte()};
  const std::size_t subxids_at_once = 1 + input.below(4);
  for (int large_left = 3; !input.empty();) {
    const std::uint8_t step = input.byte();
    const std::uint8_t amount = input.byte();
    switch (step) {
      case 's': transaction.savepoint(amount); break;
      case 'r': transaction.release(); break;
      case 'b': transaction.roll_back(amount); break;
      case 'w': transaction.rest(); break;
      // Either side of the file's block size.
      case 'L': transaction.append(amount + (large_left-- > 0 ? (256 * kKiB) - 128 : 0)); break;
      default: transaction.append(amount);
    }
  }
  transaction.commit(subxids_at_once);
}

}  // namespace

Target spill_target() {
  return {"spill",
          fuzz_spill,
          {"000a1s0a2s0a3r0a4w0b0a5", "111s0s0a1b1a2r0a3s1a4", "022s0L0a1b0L\xF0"},
          {"s0", "r0", "b0", "b1", "w0", "a0"}};
}

}  // namespace tidemark::fuzz
