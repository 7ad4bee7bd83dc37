// Reads a slot through the walsender, and when far behind, through windows peeked in SQL.
//
// The reader goes to a window, and from one to the next, only once all that it has read is
// released. So each is read when the slot stands at its start, however early it was built, and a
// crash at a switch is like any other. If a lane keeps that from happening, the walsender goes on,
// since it can start anywhere.
#pragma once

#include "sources/postgres/postgres_survey.h"
#include "sources/postgres/stream/assembler.h"
#include "sources/postgres/stream/catch_up.h"
#include "sources/postgres/stream/commit_trail.h"
#include "sources/postgres/stream/key_guard.h"
#include "sources/postgres/stream/live_lookups.h"
#include "sources/postgres/stream/read_pacer.h"
#include "sources/postgres/stream/source_watch.h"
#include "sources/postgres/stream/witness.h"

namespace tidemark::postgres {

// Opens a replication connection. Throws RetryError unless it is to the server run that was
// surveyed.
Connection connect_for_stream(const PostgresSurvey& survey, std::stop_token stop);

class SlotReader final : public ChangeReader {
 public:
  // What one reader of the pipeline's own slot leaves for the next.
  struct Habits {
    // Set while streaming of in-progress ("early") transactions is turned off.
    std::optional<Instant> early_transactions_again_at;
    Lsn early_transactions_again_beyond;
    Instant catch_up_after;
    // One repair covers all that a run with an end was asked for. Under a writer, each further one
    // could leave new questions open.
    bool has_settled_keys = false;
    Testimony testimony;
  };
  struct Setup {
    std::shared_ptr<const PostgresSurvey> survey;
    StreamRequest request;
    std::string slot;
    // Null for a temporary slot, which dies with its connection and so is read in one go.
    std::shared_ptr<Habits> habits;
    // Released after the connections.
    std::shared_ptr<void> owned;
  };

  SlotReader(Setup setup, Connection replication);

  Input read(Batcher& out, const Conditions& conditions, Instant now) override;
  Runner::Turn next_turn(Input input, const Conditions& conditions, Instant now) override;
  void vouch_for(const Batch* batch, Lsn through) override;
  [[nodiscard]] Lsn released() const override { return released_; }
  [[nodiscard]] bool takes_release() const override;
  Checkpoint checkpoint_at(Lsn offset) override;
  void release(const Checkpoint& checkpoint, Instant now) override;
  [[nodiscard]] std::optional<Checkpoint> last_read(Lsn announced) const override;
  void await_release() override;
  void require_complete() override;

 private:
  enum class Mode : std::uint8_t { Walsender, LeavingWalsender, Window, AfterWindow };

  [[nodiscard]] bool is_own_slot() const { return setup_.habits != nullptr; }
  [[nodiscard]] bool is_in_window() const {
    return mode_ == Mode::Window || mode_ == Mode::AfterWindow;
  }
  SlotWindow& window() { return dynamic_cast<SlotWindow&>(*stream_); }
  [[nodiscard]] ChangeStream::Options stream_options() const;
  void open_walsender(Connection replication, Lsn from);
  void reopen_walsender(Lsn from);
  void use(std::unique_ptr<ChangeStream> stream, Mode mode);
  Lsn require_unmoved_slot(Connection& sql) const;
  [[nodiscard]] Relations::Options relation_options();
  std::optional<Lsn> identify(const Relations::Sighting& sighting, Table& shape);

  void require_current(Batcher& out, const Conditions& conditions);
  Input take_messages(Batcher& out, bool stops_at_commit, Instant now);
  void on_keepalive(const Keepalive& keepalive, Batcher& out);
  void turn_early_transactions_off(Lsn from);
  void consider_switch(Batcher& out, const Conditions& conditions, Instant now);
  // Returns false while the switch must wait for the release.
  bool finish_switch(Lsn received, const Conditions& conditions, Instant now);
  void send_status(Instant now);

  Setup setup_;
  const SourceConfig& source_;
  TypeCatalog types_;
  ColumnTracker columns_;
  LiveLookups lookups_;
  SourceWatch watch_;
  // Only for the pipeline's own slot.
  std::optional<Witness> witness_;
  std::optional<KeyGuard> key_guard_;
  std::optional<CatchUp> catch_up_;
  // A standby changes its timeline in mid-stream.
  std::optional<Connection> timeline_teller_;

  Mode mode_ = Mode::Walsender;
  std::unique_ptr<ChangeStream> stream_;
  std::optional<Assembler> assembler_;
  // Only for the pipeline's own slot.
  std::optional<CommitTrail> trail_;
  ReadPacer pacer_;
  Duration silence_limit_{};
  Instant started_ = Clock::now();
  Instant last_heard_;
  Instant next_status_;
  std::optional<Instant> uneven_since_;
  Instant window_ended_;
  CatchUp::Outcome window_outcome_ = CatchUp::Outcome::Ended;
  Lsn heard_;
  Lsn released_;
  Lsn last_commit_end_;
};

}  // namespace tidemark::postgres
