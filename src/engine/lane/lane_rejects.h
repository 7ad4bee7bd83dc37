#pragma once

#include <set>

#include "engine/parts.h"
#include "sinks/sink.h"
#include "transform/dead_letters.h"

namespace tidemark {

// Among LaneRecord::skipped_rows, it stands for every row that is read from its table. A redrive
// sets it, so that a row which is refused again goes back to the dead letters.
inline constexpr const char* kEveryRowRead = "read";

// A digest that identifies the event's row for `tidemark skip`, and is the same on every replay.
std::string row_id_of(const Event& event);

// A row that parks its lane, and that `tidemark skip` can set aside.
class RowParksLane : public StopError {
 public:
  RowParksLane(const RowRefused& refusal, std::string_view row_id);
  [[nodiscard]] std::string row_id() const { return {row_id_.data(), row_id_.size()}; }

 private:
  std::array<char, 16> row_id_{};
};

// What becomes of the rows that one open sink refuses.
class LaneRejects final : public Rejects {
 public:
  struct Setup {
    Monitor& monitor;
    const SinkConfig& sink;
    // See LaneRecord::skipped_rows.
    std::set<std::string> skipped_rows;
    // For a log that goes on without a change that it cannot use. Null if it must not. False if the
    // table is gone, and the change then becomes a dead letter.
    std::function<bool(const TableName&)> read_table_again;
    // See SinkSession::rereads. Their jobs read the rows of every change below `superseded_below`.
    std::set<TableId> rereads;
    Lsn superseded_below;
  };

  explicit LaneRejects(Setup setup) : setup_{std::move(setup)}, letters_{setup_.sink} {}

  // A mirror's UnusableChange is thrown on, for its lane to mend the table.
  void reject(const Event& event, const RowRefused& refusal) override;
  [[nodiscard]] bool sets_rows_aside() const override {
    return setup_.sink.sets_rows_aside || !setup_.skipped_rows.empty();
  }
  [[nodiscard]] bool sets_aside(const Event& event) const override;
  [[nodiscard]] bool is_superseded(const Event& event) const override;
  void sync() override { letters_.sync(); }

 private:
  Setup setup_;
  DeadLetters letters_;
};

}  // namespace tidemark
