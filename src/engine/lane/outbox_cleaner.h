// Deletes outbox rows once every log holds their events durably.
//
// It is the sink of one more lane, and reports a batch durable only when that batch's rows are
// gone. So its cursor cannot pass an insert whose row remains, and after a crash in between the
// replay brings the keys again. It needs no state of its own.
//
// Keys wait on disk and not in their batches, since a log may be down for a day.
#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "engine/stage.h"
#include "os/record_file.h"
#include "sinks/sink.h"

namespace tidemark {

class OutboxCleaner final : public Sink {
 public:
  static constexpr const char* kName = "(outbox clean-up)";

  // The config's sinks, and a cleaner if the config asks for one.
  static std::vector<SinkConfig> with_cleaner(const Config& config);
  // Refuses a table that it could not delete from, or whose events no sink gets.
  static std::unique_ptr<RowDeleter> make_deleter(const Config& config, const Survey& survey,
                                                  std::stop_token stop);

  // Call before each open().
  void attach(std::shared_ptr<const Survey> survey, const StageBoard& board) {
    survey_ = std::move(survey);
    board_ = &board;
  }

  [[nodiscard]] std::string destination() const override { return "the outbox"; }
  [[nodiscard]] SinkCapabilities capabilities() const override { return {.copies_money = true}; }
  SinkStatus open(const SinkContext& context) override;
  void start(const SinkSession& session) override;
  void write(Delivery delivery) override;
  std::optional<Instant> advance() override;
  void close() noexcept override;

 private:
  struct Waiting {
    BatchId batch = 0;
    // How many records of keys_ belong to this batch.
    std::size_t rows = 0;
    // Every log must hold this position durably before the rows are deleted.
    Position through;
    // The batch has rows from a table read, so the logs must also have finished their loads.
    bool has_read_rows = false;
  };

  static bool is_delivered(const Waiting& waiting, const Stage& stage, const Standings& lanes);
  void delete_rows(std::size_t count);

  std::shared_ptr<const Survey> survey_;
  const StageBoard* board_ = nullptr;
  std::filesystem::path scratch_dir_;
  std::unique_ptr<RowDeleter> deleter_;
  SinkSession session_;
  // Written at the back and read at the front, so that space is freed under a steady load too.
  std::deque<RecordFile> keys_;
  std::deque<Waiting> waiting_;
  Instant next_delete_;
};

}  // namespace tidemark
