#pragma once

#include <deque>
#include <map>
#include <optional>
#include <stdexcept>
#include <vector>

#include "core/ledger.h"
#include "core/selector.h"
#include "sim/fake_server.h"
#include "sinks/sink_status.h"

namespace tidemark::sim {

class BrokenPromise : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A sink that forgets whatever was not durable. One that stores positions appends to a log, of
// which a crash keeps any prefix. One that does not keeps any of its pending writes in a crash, and
// sorts things out by version, as a search index would.
class FakeSink {
 public:
  FakeSink(std::size_t index, bool stores_position)
      : index_{index}, stores_position_{stores_position} {}

  [[nodiscard]] SinkCapabilities capabilities() const { return {stores_position_}; }
  [[nodiscard]] SinkStatus status() const;
  void start(const Epoch& epoch, Route route);

  void enqueue(BatchId id, std::shared_ptr<const Batch> batch);
  [[nodiscard]] bool idle() const { return queue_.empty(); }
  [[nodiscard]] std::size_t queued() const { return queue_.size(); }
  std::optional<Receipt> accept();
  std::optional<Receipt> make_durable(Random& random);
  void crash(Random& random);
  void lose_everything();
  // Like a restore from a backup. Only a sink that stores positions can be found out.
  void lose_latest_change();

  [[nodiscard]] bool holds(Position position) const;
  [[nodiscard]] std::optional<Position> position() const { return position_; }
  [[nodiscard]] Rows rows(TableId table) const;

 private:
  // A load sorts after the changes before its point, and before the others.
  struct Version {
    std::uint64_t epoch = 0;
    Position position;
    std::uint64_t load_row = 0;

    friend auto operator<=>(const Version&, const Version&) = default;
  };
  struct Write {
    Version version;
    Change change;
  };
  struct Pending {
    BatchId id = 0;
    std::vector<Write> writes;
  };

  void persist(const Write& write);

  std::size_t index_;
  bool stores_position_;
  std::optional<Selector> selector_;
  std::deque<std::pair<BatchId, std::shared_ptr<const Batch>>> queue_;
  std::deque<Pending> pending_;
  std::uint64_t load_rows_ = 0;

  int incarnation_ = 1;
  std::optional<Epoch> epoch_;
  std::uint64_t epoch_number_ = 0;
  std::optional<Position> position_;
  std::map<Version, Change> durable_;
};

}  // namespace tidemark::sim
