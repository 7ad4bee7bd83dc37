#include "sources/mysql/mysql_source.h"

#include <algorithm>
#include <stdexcept>

#include "core/numbers.h"
#include "os/file.h"
#include "os/log.h"
#include "sources/mysql/client/address.h"
#include "sources/mysql/stream/binlog_reader.h"
#include "sources/mysql/survey/surveyor.h"
#include "sources/ranges/ordered_log.h"
#include "sources/unpinned_source.h"

namespace tidemark::mysql {
namespace {

bool may_follow_hidden_columns_by_pattern(const Config& config) {
  return std::ranges::any_of(config.source.tables,
                             [](const TablePattern& pattern) { return !pattern.exact(); }) &&
         std::ranges::any_of(config.sinks, [](const SinkConfig& sink) {
           return std::ranges::any_of(sink.shape, &ShapeRule::follows_renames);
         });
}

class MySqlProbe final : public UnpinnedProbe {
 public:
  MySqlProbe(std::shared_ptr<const Config> config, std::stop_token stop)
      : config_{std::move(config)},
        sql_{config_->source.endpoint, std::move(stop), std::chrono::seconds{10}} {}

  SourceHealth health() override try {
    const Instant asked = Clock::now();
    // A new connection finds the server that the address leads to now.
    if (asked > connected_ + std::chrono::seconds{15}) sql_.close_if_old(asked);
    if (!sql_.is_open()) {
      connected_ = asked;
      const auto halt = server_.emplace(sql_.get()).halted_replication(sql_.get());
      warnings_.assign(halt ? 1 : 0, halt ? halt->cause + ". Fix: " + halt->fix : "");
    }
    logged_ = logged_transactions(sql_.get());
    const Connection::Strings facts =
        sql_.get().query("SELECT FLOOR(UNIX_TIMESTAMP(NOW(6)) * 1000000), @@read_only").at(0);
    now_ = Timestamp{std::chrono::microseconds{parse_integer<std::int64_t>(facts[0]).value_or(0)}};
    return {.asked = asked,
            .inserted = logged_.boundary(),
            .flushed = logged_.boundary(),
            .standby = facts[1] != "0",
            .started_at = server_.value().identity(),
            .clock_lead = now_ - wall_clock_now(),
            .keeps_log_for_us = false,
            .warnings = warnings_,
            .position = logged_.text()};
  } catch (...) {
    sql_.close_if_old(Instant::max());
    throw;
  }

  // A file is kept for that long after its last event, and the one that is needed has a later event
  // than the checkpoint's last.
  void judge(const Checkpoint& released, SourceHealth& health) override {
    const Bookmark bookmark = Bookmark::of(released);
    const std::optional<Duration> lifetime = server_ ? server_->log_lifetime() : std::nullopt;
    if (!bookmark.resumes_after.contains(purged_transactions(sql_.get())) ||
        !logged_transactions(sql_.get()).contains(bookmark.passed)) {
      health.time_to_expiry = Duration{};
      health.warnings.emplace_back(
          "the source's binlog does not go on from the checkpoint. Fix: see `tidemark check`");
    } else if (!lifetime || bookmark.passed.contains(logged_)) {
      health.time_to_expiry = lifetime;
    } else if (bookmark.evidence) {
      health.time_to_expiry = std::max<Duration>(*lifetime - (now_ - bookmark.evidence->time), {});
    }
  }

 private:
  std::shared_ptr<const Config> config_;
  BriefConnection sql_;
  std::optional<Server> server_;
  std::vector<std::string> warnings_;
  Instant connected_;
  GtidSet logged_;
  Timestamp now_;
};

class MySqlSource final : public UnpinnedSource {
 public:
  MySqlSource(std::shared_ptr<const Config> config, std::stop_token stop)
      : UnpinnedSource{std::move(config), std::move(stop)} {}

  std::shared_ptr<const Survey> survey(const SourceMemory& memory, bool takes_over) override {
    claim_.reset();
    try {
      claim_ = std::make_shared<Claim>(config()->source, takes_over, stop());
    } catch (const AlreadyClaimed& refusal) {
      // The claim may be this pipeline's own, from before its machine went down.
      if (memory.released) throw RetryError{refusal.what()};
      throw;
    }
    has_ended_stream_ = false;
    // If this fails, the next cannot rely on a connection that was unbroken until a moment ago.
    const Testimony testimony = *testimony_;
    testimony_->is_fresh = false;
    survey_ = survey_source({config(), memory, testimony, stop()});
    // A stranger whose change will be read again must stay, or each reader would end at it.
    const Lsn oldest = std::min(memory.oldest_needed, survey_->start.resumes_after.boundary());
    std::erase_if(testimony_->strangers,
                  [&](const auto& stranger) { return stranger.second.commit < oldest; });
    return survey_;
  }

  void set_logged_names(const LoggedNames& names) override { testimony_->logged_names = names; }

  void end_stream() override { has_ended_stream_ = true; }

  std::shared_ptr<const Survey> publish(const SourceMemory& memory) override {
    if (has_ended_stream_ && survey_->kept_from)
      survey_ = survey_source({.config = config(),
                               .memory = memory,
                               .testimony = {},
                               .stop = stop(),
                               .forsakes_checkpoint = true});
    make_directories(config()->source.spill_dir);
    File::scratch(config()->source.spill_dir);
    for (const TableProblem& problem : survey_->problems)
      log::warn_once(problem.cause, problem.fix);
    for (const Problem& warning : survey_->warnings) log::warn_once(warning.cause, warning.fix);
    return survey_;
  }

  std::shared_ptr<const StreamStart> begin_stream(bool /*for_snapshots*/) override {
    testimony_->suspicions.clear();
    return std::make_shared<StartAt>(survey_->start.checkpoint());
  }

  std::unique_ptr<ChangeReader> changes(StreamRequest request) override {
    testimony_->has_met_news = false;
    return std::make_unique<BinlogReader>(BinlogReader::Setup{survey_, std::move(request),
                                                              BinlogReader::Purpose::Pipeline,
                                                              std::move(claim_), testimony_});
  }

  Lsn reachable(std::optional<Lsn> offset) override {
    if (claim_ && !offset) return logged_transactions(claim_->connection()).boundary();
    return UnpinnedSource::reachable(offset);
  }
  void disconnect() override { claim_.reset(); }

  [[nodiscard]] std::unique_ptr<SourceProbe> probe(std::stop_token stop) const override {
    return std::make_unique<MySqlProbe>(config(), std::move(stop));
  }

  [[nodiscard]] std::shared_ptr<const Survey> preview(const SourceMemory& memory) const override {
    return survey_source({config(), memory, {}, stop()});
  }

  [[nodiscard]] Findings check(const SourceMemory& memory) const override {
    Findings findings;
    const auto failure = problem_in([&] {
      findings.problems = stream_obstacles(config()->source, stop());
      if (!findings.problems.empty()) return;
      Connection sql{config()->source.endpoint, stop()};
      findings.is_being_read = Claim::is_held(sql, config()->source);
      findings.table_names = list_tables(sql).tables;
      const std::shared_ptr<const MySqlSurvey> survey =
          survey_source({config(), memory, {}, stop()});
      findings.survey = survey;
      findings.warnings = survey->warnings;
      findings.gap = findings.survey->gap;
      findings.has_all_tables = true;
    });
    if (failure) findings.problems.push_back(*failure);
    return findings;
  }

  [[nodiscard]] Tail tail(const SourceMemory& memory, StreamRequest request,
                          const std::function<void(const Survey&)>& accept) const override {
    const std::shared_ptr<const MySqlSurvey> survey =
        survey_source({config(), memory, {}, stop(), true});
    accept(*survey);
    return {survey, std::make_unique<BinlogReader>(BinlogReader::Setup{
                        survey, std::move(request), BinlogReader::Purpose::Tail})};
  }

  [[nodiscard]] bool drop(const SourceMemory& memory, const DropRequest& request) const override {
    const Claim claim{config()->source, false, stop()};
    return UnpinnedSource::drop(memory, request);
  }

 private:
  [[nodiscard]] bool is_own(const SourceMemory& memory) const override {
    return SourceRecord::of(memory).has_value();
  }

  [[nodiscard]] std::optional<std::string> notes_of_renames(
      const SourceMemory& memory) const override {
    const auto record = SourceRecord::of(memory);
    if (!record) return notes_of(load_kept_tables(memory.notes));
    KeptTables kept{record->ledger.renamed_tables()};
    if (may_follow_hidden_columns_by_pattern(*config())) {
      for (const auto& [relation, table] : record->ledger.tables) {
        if (table.followed_as && !table.gone_at) kept.followed.push_back(table);
      }
    }
    return notes_of(kept);
  }

  std::shared_ptr<Claim> claim_;
  bool has_ended_stream_ = false;
  std::shared_ptr<const MySqlSurvey> survey_;
  std::shared_ptr<Testimony> testimony_ = std::make_shared<Testimony>();
};

}  // namespace

std::unique_ptr<Source> make_source(std::shared_ptr<const Config> config, std::stop_token stop) {
  return std::make_unique<MySqlSource>(std::move(config), std::move(stop));
}

std::optional<std::string> url_problem(const std::string& url) try {
  Address::parse(url);
  return std::nullopt;
} catch (const std::invalid_argument& problem) {
  return problem.what();
}

std::string url_address(const std::string& url) { return Address::parse(url).text(); }

Naming naming(const std::string& url) {
  return {url_problem(url) ? "" : Address::parse(url).database, false};
}

std::optional<bool> position_includes(std::string_view position, std::string_view other) {
  const auto wanted = GtidSet::parse(other);
  if (!wanted || other.empty()) return std::nullopt;
  return GtidSet::parse(position).value_or(GtidSet{}).contains(*wanted);
}

}  // namespace tidemark::mysql
