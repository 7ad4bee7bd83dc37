#pragma once

#include "engine/parts.h"
#include "engine/plan/start_plan.h"

namespace tidemark {

// Takes a survey of the source to a stage that lanes can work from, in the order that
// plan/start_plan.h lays down. It keeps the epoch's journal and ledger from one survey to the next.
class Starter {
 public:
  // `capture` is notified of the ledger's updates.
  Starter(Parts& parts, const Wakeup& capture, bool takes_over)
      : parts_{parts}, capture_{capture}, takes_over_{takes_over} {}

  // Null while a stream that must be begun waits for a sink to be ready: call again. Throws.
  std::shared_ptr<const Stage> start(Source& source, const std::shared_ptr<const Config>& config,
                                     Instant now);
  // Posts a stage for a new config with the same stream settings, without a new survey.
  std::shared_ptr<const Stage> restage(const std::shared_ptr<const Config>& config);
  // The next start() begins with a survey.
  void forget_survey() { survey_.reset(); }
  // Until the next survey, anything may become of the source.
  void note_lost_contact() { has_kept_contact_ = false; }
  // Records a gap that was met while streaming, for the next start() to deal with.
  void note_gap(std::string explanation) { known_gap_ = std::move(explanation); }
  // Copies the ledger's cursors into the state, for its next save.
  void record_cursors(const std::optional<Checkpoint>& released = std::nullopt);
  // Enters the reader's evidence in the state, for its next save and the next survey.
  void record_last_read(const ChangeReader& reader);
  // Deletes the former epoch's journal, once no lane needs it.
  void drop_former_journal_if_unused();

  [[nodiscard]] bool has_started() const { return !is_first_; }

 private:
  void survey(Source& source, Instant now);
  [[nodiscard]] SourceMemory memory() const;
  [[nodiscard]] StartFacts facts() const;
  [[nodiscard]] Epoch epoch() const;
  bool has_ready_sink(Source& source, Instant now);
  void keep_former_journal();
  void plan();
  void begin(Source& source);
  [[nodiscard]] std::shared_ptr<Journal> open_journal(const Epoch& epoch, Lsn synced_below) const;
  void open_journals();
  void enrol_lanes();
  void announce(const PlanNews& news) const;
  std::shared_ptr<const Stage> post_stage();

  Parts& parts_;
  const Wakeup& capture_;
  bool takes_over_;
  bool is_first_ = true;
  bool has_kept_contact_ = false;
  std::shared_ptr<const Config> config_;
  std::vector<SinkConfig> lanes_;

  std::shared_ptr<const Survey> survey_;
  Instant surveyed_at_;
  std::optional<std::string> known_gap_;
  std::optional<std::string> gap_;
  std::optional<Instant> first_ready_at_;
  // No earlier process can have sent anything beyond this.
  Lsn sent_before_;
  std::optional<Lsn> until_;

  std::shared_ptr<Journal> journal_;
  std::shared_ptr<Journal> former_journal_;
  std::shared_ptr<Ledger> ledger_;
};

}  // namespace tidemark
