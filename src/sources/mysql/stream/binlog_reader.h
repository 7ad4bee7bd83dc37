#pragma once

#include "core/duty_cycle.h"
#include "sources/mysql/binlog/dump_thread.h"
#include "sources/mysql/binlog/groups.h"
#include "sources/mysql/binlog/rows_event.h"
#include "sources/mysql/client/claim.h"
#include "sources/mysql/position/trail.h"
#include "sources/mysql/stream/mapped_tables.h"

namespace tidemark::mysql {

// Turns the binlog into the committed changes of a survey's tables.
class BinlogReader final : public ChangeReader {
 public:
  enum class Purpose : std::uint8_t {
    // Stops for a new survey at DDL that the survey lacks, and at anything that leaves a sink's
    // copy wrong.
    Pipeline,
    // Stops likewise, but leaves the repair to the pipeline.
    Verify,
    // Never stops for a new survey.
    Tail,
  };
  struct Setup {
    std::shared_ptr<const MySqlSurvey> survey;
    StreamRequest request;
    Purpose purpose = Purpose::Pipeline;
    // Null unless the purpose is Pipeline.
    std::shared_ptr<Claim> claim;
    std::shared_ptr<Testimony> testimony = std::make_shared<Testimony>();
  };

  explicit BinlogReader(Setup setup);

  Input read(Batcher& out, const Conditions& conditions, Instant now) override;
  Runner::Turn next_turn(Input input, const Conditions& conditions, Instant now) override;
  [[nodiscard]] Lsn released() const override { return released_; }
  [[nodiscard]] bool takes_release() const override {
    return announced_ >= std::max(released_, setup_.request.from);
  }
  Checkpoint checkpoint_at(Lsn offset) override;
  void release(const Checkpoint& checkpoint, Instant now) override;
  // The server keeps nothing for us, and so is told nothing.
  void await_release() override {}
  void require_complete() override {}

 private:
  void look_after_source(Instant now);
  void take_group(Group& group, Batcher& out, Instant now);
  void take_effects(const Group& group);
  void require_rows_of_xa(const std::string& id);
  void hold_or_resume_xa(Group& group);
  void note_writer(const Gtid& gtid);
  void begin(Group& group, Batcher& out, Instant now);
  void deliver_next(Batcher& out, Instant now);
  void deliver_rows(const BinlogEvent& event, Batcher& out, Instant now);
  void report_stranger(const MappedTables::Mapped& table) const;
  void look_for_cascades(const MappedTables::Mapped& table, const Event* change, Op op);
  void suspect(const std::vector<TableId>& tables, const std::string& reason);
  [[noreturn]] void stop_for(const std::string& reason) const;

  Setup setup_;
  const MySqlSurvey& survey_;
  MappedTables tables_;
  // The survey's bystanders, less those that DDL has touched since.
  Bystanders bystanders_;
  GroupGatherer groups_;
  Trail trail_;
  Checkpoint start_;
  Lsn released_;
  // Every transaction below this has been given out.
  Lsn announced_;
  DumpThread dump_;
  // The server has said that it has nothing more.
  bool is_idle_ = false;
  std::optional<Evidence> latest_;

  // Prepared XA transactions that await their commit, by XA id.
  std::map<std::string, Group> prepared_;
  // The group that is being delivered, if any.
  Group* open_ = nullptr;
  Lsn commit_;
  bool is_newer_than_survey_ = false;
  std::uint64_t changes_ = 0;
  RowsEvent rows_;

  std::set<std::string> writers_;
  Gtid last_noted_;
  Instant next_ping_;
  Instant next_pruning_;
  DutyCycle comparing_{200, std::chrono::seconds{30}};
};

}  // namespace tidemark::mysql
