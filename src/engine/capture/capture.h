#pragma once

#include <mutex>

#include "engine/capture/releaser.h"

namespace tidemark {

// Reads the source into the journal at the pace of the fastest lane. No sink's failure ends it. It
// runs as a task; the public members are for any thread.
class Capture {
 public:
  struct Options {
    // See Source::survey().
    bool takes_over = false;
    // This instance has been a standby or has streamed, so a refused login counts as transient.
    bool has_stood_by = false;
  };
  struct Standing {
    // All that capture has received is in the journal.
    bool has_halted = false;
    bool is_finishing = false;
    bool has_ended = false;
    // The error that ended capture. Null while it runs, and after finish().
    std::exception_ptr failure;
  };

  Capture(Parts& parts, std::shared_ptr<const Config> config, Options options);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  void reconfigure(std::shared_ptr<const Config> config);
  void survey_again();
  // From now on capture reads only what a lane needs in order to stop.
  void halt();
  // Saves and releases what is durable, and ends. If the stream must be complete and may not be,
  // the order is dropped, and a new stage follows.
  void finish(bool must_be_complete);
  [[nodiscard]] Standing standing() const;
  // Call only after capture has failed: saves what the lanes have finished since, if it can.
  void save_cursors();

 private:
  struct Orders {
    std::shared_ptr<const Config> config;
    bool surveys_again = false;
    bool halts = false;
    bool finishes = false;
    bool must_be_complete = false;
  };

  Runner::Turn step(Instant now);
  Runner::Turn work(Instant now);
  void obey(const Orders& orders);
  Runner::Turn connect(Instant now);
  // Passes all that the reader has given to the journal, and its evidence to the state.
  void flush_reader();
  void close_reader();
  Runner::Turn read(bool halts, Instant now);
  // True if a lane would take the open batch.
  bool close_batch_if_due(ChangeReader::Input input, const Standings& lanes, bool has_room,
                          Instant now);
  [[nodiscard]] bool is_needed(const Standings& lanes, bool halts) const;
  [[nodiscard]] ChangeReader::Conditions conditions_of(const Backlog::Moment& moment,
                                                       bool has_room) const;
  void append(std::unique_ptr<Batch> batch, Cursor through);
  Instant save_progress(bool at_once, Instant now);
  void end(bool must_be_complete, Instant now);
  void back_off(const RetryError& error);
  void fail(std::exception_ptr failure);
  void report(const std::function<void(Standing&)>& change);

  Parts& parts_;
  Options options_;
  std::stop_source cancel_;
  std::shared_ptr<const Config> config_;
  std::unique_ptr<Source> source_;
  Starter starter_;
  RetryPolicy retry_;
  Instant retry_at_;
  std::optional<Instant> first_refused_;

  std::shared_ptr<const Stage> stage_;
  std::unique_ptr<Backlog> backlog_;
  std::unique_ptr<Releaser> releaser_;
  std::unique_ptr<Batcher> batcher_;
  std::unique_ptr<ChangeReader> reader_;
  // Why the reader did not vouch for a batch. The journal gets nothing more from that reader.
  std::exception_ptr unvouched_;

  mutable std::mutex mutex_;
  Orders orders_;
  Standing standing_;
  std::unique_ptr<Runner::Task> task_;
};

}  // namespace tidemark
