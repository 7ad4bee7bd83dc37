#pragma once

#include "sources/mongodb/catalog/mongo_survey.h"
#include "sources/mongodb/read/document_row.h"
#include "sources/mongodb/stream/stream_thread.h"

namespace tidemark::mongodb {

// Turns a change stream into the committed changes of a survey's collections. All that has one
// cluster time is one transaction, and that time is its offset.
class StreamReader final : public ChangeReader {
 public:
  enum class Purpose : std::uint8_t {
    // Pipeline and Verify never read past DDL that the survey did not know of.
    Pipeline,
    Verify,
    Tail,
  };

  StreamReader(std::shared_ptr<const MongoSurvey> survey, const StreamRequest& request,
               Purpose purpose);

  Input read(Batcher& out, const Conditions& conditions, Instant now) override;
  Runner::Turn next_turn(Input input, const Conditions& conditions, Instant now) override;
  [[nodiscard]] Lsn released() const override { return released_.offset; }
  Checkpoint checkpoint_at(Lsn offset) override;
  void release(const Checkpoint& checkpoint, Instant /*now*/) override { released_ = checkpoint; }
  // The server keeps nothing for us, and so is told nothing.
  void await_release() override {}
  void require_complete() override {}

 private:
  [[nodiscard]] StreamThread::Setup thread_setup() const;
  void look_after_source(const Conditions& conditions) const;
  [[nodiscard]] bool may_pass(const Change& ddl) const;
  void take(const Change& change, Batcher& out, Instant now);
  void begin(const Change& change, Batcher& out);
  void complete_through(ClusterTime time, Batcher& out);
  [[nodiscard]] Event event_for(const Change& change, const Table& table);
  [[noreturn]] void stop_for(const std::string& reason) const;

  std::shared_ptr<const MongoSurvey> survey_;
  Purpose purpose_;
  Checkpoint released_;
  std::optional<Witness> witness_;
  // Every transaction below this has been given out.
  Lsn announced_;
  Instant began_ = Clock::now();
  StreamThread thread_;
  Changes run_;
  std::size_t taken_ = 0;
  // The cluster time of the open transaction, if any.
  std::optional<ClusterTime> open_;
  std::uint64_t last_seq_ = 0;
  DocumentRow old_row_;
  DocumentRow new_row_;
  Buffer description_;
};

}  // namespace tidemark::mongodb
