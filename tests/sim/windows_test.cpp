// Drives the real WindowQueue against a model of PostgreSQL's WAL and of its peek function, through
// crashes, refusals and a shortage of slots.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/units.h"
#include "sim/random.h"
#include "sources/postgres/stream/window_queue.h"

namespace tidemark::sim {
namespace {

using postgres::Window;
using postgres::WindowQueue;
using postgres::WindowSpan;

constexpr std::uint64_t kWalPage = 8 * kKiB;
constexpr std::uint64_t kWalPageHeader = 24;
constexpr std::uint64_t kWindowSize = kMiB;

struct WalRecord {
  Lsn start;
  Lsn end;
  std::size_t transaction = 0;
  bool is_commit = false;
};

class WalModel {
 public:
  // Up to three transactions are open at once. A few are longer than a window.
  WalModel(Random& random, bool has_large_ones) {
    std::vector<std::pair<std::size_t, std::size_t>> open;
    for (std::size_t begun = 0; begun < 1500 || !open.empty();) {
      if (begun < 1500 && (open.empty() || (open.size() < 3 && random.one_in(4))))
        open.emplace_back(begun++, has_large_ones && random.one_in(400) ? 1500 : random.below(4));
      const auto chosen = open.begin() + static_cast<std::ptrdiff_t>(random.below(open.size()));
      const bool commits = chosen->second-- == 0;
      append(random, chosen->first, commits);
      if (commits) open.erase(chosen);
    }
  }

  [[nodiscard]] const std::vector<WalRecord>& records() const { return records_; }
  [[nodiscard]] Lsn head() const { return records_.back().end; }

 private:
  // Records often end with their page, which is where the server's two rules can disagree.
  void append(Random& random, std::size_t transaction, bool is_commit) {
    std::uint64_t start = records_.empty() ? kWalPage : records_.back().end.offset();
    if (start % kWalPage == 0) start += kWalPageHeader;
    const std::uint64_t size =
        random.one_in(8) ? kWalPage - (start % kWalPage) : 8 * random.between(4, 300);
    records_.push_back({Lsn{start}, Lsn{start + size}, transaction, is_commit});
  }

  std::vector<WalRecord> records_;
};

struct ServerLoad {
  std::size_t windows = 0;
  std::size_t building = 0;
  std::size_t most_windows = 0;
  std::size_t most_building = 0;
  std::uint64_t longest = 0;
  std::uint64_t decoded = 0;
};

class ModelWindow final : public Window {
 public:
  ModelWindow(WindowSpan span, Random& random, ServerLoad& load, bool may_be_overdue)
      : Window{span}, random_{random}, load_{load}, may_be_overdue_{may_be_overdue} {
    load.most_windows = std::max(load.most_windows, ++load.windows);
    load.most_building = std::max(load.most_building, ++load.building);
    load.longest = std::max(load.longest, span.size());
    load.decoded += span.size();
  }
  ModelWindow(const ModelWindow&) = delete;
  ModelWindow& operator=(const ModelWindow&) = delete;
  ~ModelWindow() override {
    --load_.windows;
    load_.building -= is_building_ ? 1U : 0U;
  }

  bool is_being_built() override {
    if (is_building_ && random_.one_in(4)) {
      is_building_ = false;
      --load_.building;
    }
    return is_building_;
  }
  [[nodiscard]] bool is_overdue() const override { return may_be_overdue_ && random_.one_in(100); }
  std::optional<postgres::StreamFrame> read() override { return std::nullopt; }
  [[nodiscard]] bool exhausted() const override { return false; }
  void send(const postgres::StatusUpdate& /*status*/) override {}
  [[nodiscard]] int socket() const override { return -1; }
  [[nodiscard]] Duration sender_timeout() const override { return {}; }

 private:
  Random& random_;
  ServerLoad& load_;
  bool may_be_overdue_;
  bool is_building_ = true;
};

// Reads a whole backlog as SlotReader does.
class Drain {
 public:
  struct Odds {
    bool has_large_transactions = false;
    bool has_faults = false;
  };

  Drain(std::uint64_t seed, Odds odds)
      : random_{seed},
        odds_{odds},
        wal_{random_, odds.has_large_transactions},
        bounds_{kWindowSize, random_.between(2, 4), random_.one_in(2) ? kWindowSize : kGiB} {
    while (confirmed_ < wal_.head()) {
      read_windows();
      stream_to(Lsn{confirmed_.offset() + kWindowSize});
    }
  }

  void expect_each_transaction_once_and_in_order() const {
    std::vector<std::size_t> committed;
    for (const WalRecord& record : wal_.records())
      if (record.is_commit) committed.push_back(record.transaction);
    ASSERT_EQ(delivered_, committed);
  }

  [[nodiscard]] const ServerLoad& load() const { return load_; }
  [[nodiscard]] const WindowQueue::Bounds& bounds() const { return bounds_; }
  [[nodiscard]] std::uint64_t backlog() const { return wal_.head().offset(); }
  [[nodiscard]] std::uint64_t streamed() const { return streamed_; }

 private:
  bool has_fault() { return odds_.has_faults && random_.one_in(12); }

  std::unique_ptr<Window> open(const WindowSpan& span, WindowQueue::Origin origin) {
    if (origin == WindowQueue::Origin::Slot) {
      EXPECT_EQ(span.start, confirmed_);
    } else {
      EXPECT_GE(span.start, confirmed_) << "a copy of the slot cannot go back";
      if (has_fault()) return nullptr;
    }
    return std::make_unique<ModelWindow>(span, random_, load_, odds_.has_faults);
  }

  void read_windows() {
    WindowQueue queue{std::bind_front(&Drain::open, this)};
    while (true) {
      std::unique_ptr<Window> window = queue.take_ahead(confirmed_);
      if (!window) window = queue.start({confirmed_, wal_.head()}, bounds_);
      if (!window) return;
      while (window->is_being_built()) queue.build_ahead(*window);
      queue.build_ahead(*window);
      // A crash or a refusal. Nothing of the window is confirmed.
      if (has_fault()) return;
      const bool was_in_vain = peek(window->span());
      queue.finish(window->span(), was_in_vain);
    }
  }

  // The server stops after the first record that ends at or beyond the span's end, and passes over
  // the commits that start before the span. Returns whether the window was in vain.
  bool peek(const WindowSpan& span) {
    std::vector<std::uint64_t> written(wal_.records().size());
    std::uint64_t finished = 0;
    for (const WalRecord& record : wal_.records()) {
      written[record.transaction] += record.end.offset() - record.start.offset();
      if (record.is_commit && record.start >= span.start) {
        delivered_.push_back(record.transaction);
        confirmed_ = std::max(confirmed_, record.end);
        finished += written[record.transaction];
      }
      if (record.is_commit) written[record.transaction] = 0;
      if (record.end >= span.end) break;
    }
    const std::uint64_t unfinished = std::reduce(written.begin(), written.end());
    if (unfinished > finished && unfinished > 64 * kKiB) return true;
    confirmed_ = std::max(confirmed_, span.end);
    return false;
  }

  void stream_to(Lsn end) {
    const Lsn start = confirmed_;
    for (const WalRecord& record : wal_.records()) {
      if (record.start < start || record.start >= end) continue;
      if (record.is_commit) delivered_.push_back(record.transaction);
      confirmed_ = record.end;
    }
    if (confirmed_ == start) confirmed_ = std::min(end, wal_.head());
    streamed_ += confirmed_.offset() - start.offset();
  }

  Random random_;
  Odds odds_;
  WalModel wal_;
  WindowQueue::Bounds bounds_;
  ServerLoad load_;
  Lsn confirmed_{kWalPage};
  std::vector<std::size_t> delivered_;
  std::uint64_t streamed_ = 0;
};

TEST(Windows, GiveEachTransactionOnceAndInOrderWithinTheServersBounds) {
  for (std::uint64_t seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Drain drain{seed, {.has_large_transactions = seed % 2 == 0, .has_faults = true}};
    drain.expect_each_transaction_once_and_in_order();
    EXPECT_LE(drain.load().most_building, drain.bounds().workers);
    EXPECT_LE(drain.load().most_windows, drain.bounds().workers + 1);
    EXPECT_LE(drain.load().longest, std::max(drain.bounds().longest_window, kWindowSize * 5 / 4));
  }
}

TEST(Windows, KeepEveryWorkerBusyAndDecodeSmallTransactionsOnce) {
  for (std::uint64_t seed = 0; seed < 50 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Drain drain{seed, {}};
    drain.expect_each_transaction_once_and_in_order();
    EXPECT_EQ(drain.load().most_building, drain.bounds().workers);
    EXPECT_LE(drain.load().decoded, drain.backlog());
    EXPECT_EQ(drain.streamed(), 0U);
  }
}

TEST(Windows, ReachTheEndOfALargeTransactionWhereTheServerHasRoom) {
  for (std::uint64_t seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Drain drain{seed, {.has_large_transactions = true}};
    drain.expect_each_transaction_once_and_in_order();
    if (drain.bounds().longest_window > drain.backlog()) {
      EXPECT_LT(drain.streamed(), WindowQueue::smallest_backlog(kWindowSize));
    }
  }
}

}  // namespace
}  // namespace tidemark::sim
