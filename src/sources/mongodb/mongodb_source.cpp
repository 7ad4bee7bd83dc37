#include "sources/mongodb/mongodb_source.h"

#include <ranges>
#include <stdexcept>

#include "os/file.h"
#include "os/log.h"
#include "sources/mongodb/catalog/surveyor.h"
#include "sources/mongodb/client/address.h"
#include "sources/mongodb/client/replica_set.h"
#include "sources/mongodb/stream/stream_reader.h"
#include "sources/ranges/ordered_log.h"
#include "sources/unpinned_source.h"

namespace tidemark::mongodb {
namespace {

using namespace std::chrono_literals;

class MongoProbe final : public UnpinnedProbe {
 public:
  MongoProbe(const Endpoint& endpoint, std::stop_token stop)
      : connection_{endpoint, std::move(stop), 10s} {}

  SourceHealth health() override {
    const Instant asked = Clock::now();
    // A new connection finds the member that is primary now.
    if (!hello_.is_primary) connection_.close();
    const bool was_primary = hello_.is_primary;
    hello_ = connection_.use(Hello::of);
    if (was_primary && !hello_.is_primary) return health();
    const Lsn end = hello_.last_write.offset().next();
    return {.asked = asked,
            .inserted = end,
            .flushed = end,
            .standby = !hello_.is_primary,
            .started_at = hello_.process,
            .clock_lead = hello_.now - wall_clock_now(),
            .keeps_log_for_us = false};
  }

  void judge(const Checkpoint& released, SourceHealth& health) override {
    health.time_to_expiry = connection_.use([&](Connection& connection) {
      return oplog_margin(connection, ClusterTime::before(released.offset), hello_.last_write);
    });
  }

 private:
  BriefConnection connection_;
  Hello hello_;
};

class MongoSource final : public UnpinnedSource {
 public:
  MongoSource(std::shared_ptr<const Config> config, std::stop_token stop)
      : UnpinnedSource{std::move(config), std::move(stop)} {}

  std::shared_ptr<const Survey> survey(const SourceMemory& memory, bool /*takes_over*/) override {
    has_ended_stream_ = false;
    return survey_ = survey_source({config(), memory, stop(), survey_ && survey_->is_suspect});
  }

  void end_stream() override { has_ended_stream_ = true; }

  std::shared_ptr<const Survey> publish(const SourceMemory& memory) override {
    if (has_ended_stream_ && survey_->kept_from)
      survey_ =
          survey_source({.config = config(), .memory = memory, .stop = stop(), .starts_now = true});
    make_directories(config()->source.spill_dir);
    for (const TableProblem& problem : survey_->problems)
      log::warn_once(problem.cause, problem.fix);
    for (const Problem& warning : survey_->warnings) log::warn_once(warning.cause, warning.fix);
    return survey_;
  }

  std::shared_ptr<const StreamStart> begin_stream(bool /*for_snapshots*/) override {
    return std::make_shared<StartAt>(survey_->start);
  }

  std::unique_ptr<ChangeReader> changes(StreamRequest request) override {
    return std::make_unique<StreamReader>(survey_, request, StreamReader::Purpose::Pipeline);
  }

  void disconnect() override {}

  [[nodiscard]] std::unique_ptr<SourceProbe> probe(std::stop_token stop) const override {
    return std::make_unique<MongoProbe>(config()->source.endpoint, std::move(stop));
  }

  [[nodiscard]] std::shared_ptr<const Survey> preview(const SourceMemory& memory) const override {
    // A preview's reader cannot ask for another survey, so this one reads all DDL.
    return survey_source(
        {.config = config(), .memory = memory, .stop = stop(), .enters_all_ddl = true});
  }

  [[nodiscard]] Findings check(const SourceMemory& memory) const override {
    Findings findings;
    const auto failure = problem_in([&] {
      findings.problems = stream_obstacles(*config(), stop());
      if (!findings.problems.empty()) return;
      const std::shared_ptr<const MongoSurvey> survey = survey_source({config(), memory, stop()});
      for (const TableName& name : survey->collections | std::views::keys)
        findings.table_names.insert(name);
      findings.survey = survey;
      findings.warnings = survey->warnings;
      findings.gap = survey->gap;
      findings.has_all_tables = true;
    });
    if (failure) findings.problems.push_back(*failure);
    return findings;
  }

  [[nodiscard]] Tail tail(const SourceMemory& memory, StreamRequest request,
                          const std::function<void(const Survey&)>& accept) const override {
    const std::shared_ptr<const MongoSurvey> survey =
        survey_source({.config = config(), .memory = memory, .stop = stop(), .starts_now = true});
    accept(*survey);
    return {survey, std::make_unique<StreamReader>(survey, request, StreamReader::Purpose::Tail)};
  }

 private:
  [[nodiscard]] bool is_own(const SourceMemory& memory) const override {
    return SourceRecord::of(memory).has_value();
  }

  [[nodiscard]] std::optional<std::string> notes_of_renames(
      const SourceMemory& memory) const override {
    const auto record = SourceRecord::of(memory);
    return notes_of(record ? record->names : load_renamed_collections(memory.notes));
  }

  bool has_ended_stream_ = false;
  std::shared_ptr<const MongoSurvey> survey_;
};

}  // namespace

std::unique_ptr<Source> make_source(std::shared_ptr<const Config> config, std::stop_token stop) {
  return std::make_unique<MongoSource>(std::move(config), std::move(stop));
}

std::optional<std::string> url_problem(const std::string& url) try {
  const Address address{url};
  return std::nullopt;
} catch (const std::invalid_argument& problem) {
  return problem.what();
}

std::string url_address(const std::string& url) { return Address{url}.text(); }

Naming naming(const std::string& url) {
  return {url_problem(url) ? "" : Address{url}.database(), false};
}

}  // namespace tidemark::mongodb
