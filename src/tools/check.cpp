#include "tools/check.h"

#include <fmt/core.h>

#include <thread>
#include <utility>

#include "config/api_endpoints.h"
#include "engine/lane/backlog_lost.h"
#include "engine/lane/outbox_cleaner.h"
#include "engine/plan/lane_plan.h"
#include "journal/recovery.h"
#include "os/file.h"
#include "os/local_socket.h"
#include "os/log.h"
#include "os/process.h"
#include "os/wait.h"
#include "sinks/timed_check.h"
#include "sources/registry.h"
#include "state/side_items.h"
#include "state/state_keeper.h"
#include "state/state_store.h"
#include "tools/like_warnings.h"
#include "tools/path_check.h"
#include "tools/removal_check.h"
#include "transform/sink_view.h"
#include "transform/suspected_copies.h"
#include "transform/unheld_tables.h"

namespace tidemark {
namespace {

constexpr Duration kLongestWaitForSink = std::chrono::minutes{5};

class Checker {
 public:
  Checker(const Config& config, std::stop_token stop) : config_{config}, stop_{std::move(stop)} {}

  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;
  ~Checker() { log::divert_warn_once(nullptr); }

  Findings run() {
    log::divert_warn_once(std::bind_front(&Checker::hear_warning, this));
    check_files();
    if (config_.api.listen) check_api(*config_.api.listen);
    attempt([&] { StateStore::check_table(config_, stop_); });
    check_source();
    for (const SinkConfig& sink : config_.sinks) check_sink(sink);
    if (findings_.problems.empty()) attempt([&] { check_plans(); });
    if (findings_.problems.empty()) attempt([&] { check_paths(); });
    add_new(unheld_, findings_.problems);
    gather_warnings();
    return std::move(findings_);
  }

 private:
  void hear_warning(std::string_view cause, std::string_view fix, std::source_location kind) {
    heard_.push_back({std::string{cause},
                      std::string{fix.empty() ? "none, if that is what you want" : fix}, kind});
  }

  void gather_warnings() {
    std::erase_if(heard_, [this](const Problem& warning) {
      return std::ranges::count(findings_.problems, warning.cause, &Problem::cause) > 0;
    });
    add_new(heard_, findings_.warnings);
    findings_.warnings = group_like_warnings(findings_.warnings, source_.table_names);
  }

  bool attempt(const std::function<void()>& step) {
    const std::optional<Problem> problem = problem_in(step);
    if (problem) add_new({*problem}, findings_.problems);
    return !problem;
  }

  void check_files() {
    attempt([&] { require_writable_directory(config_.state_dir); });
    attempt([&] { require_writable_directory(config_.source.spill_dir); });
    attempt([&] { require_writable_directory(config_.journal.dir); });
    for (const SinkConfig& sink : config_.sinks) {
      if (sink.sets_rows_aside)
        attempt([&] {
          require_writable_directory(
              std::filesystem::absolute(sink.dead_letter_file).parent_path());
        });
    }
  }

  void check_api(net::ListenAddress address) {
    attempt([&] {
      if (!is_listening(socket_in(config_.state_dir))) net::listen_on(address);
    });
    if (config_.api.cert_file.empty()) return;
    attempt([&] {
      // Only the server can judge the pair.
      net::ListenAddress anywhere{"127.0.0.1"};
      const net::HttpServer trial{
          net::listen_on(anywhere), read_certificate(config_.api),
          [](const net::ServerRequest&) { return [] { return net::ServerReply{404}; }; }};
    });
  }

  void check_source() {
    attempt([&] {
      if (auto stored = read_state(*items_)) state_ = std::move(stored->state);
      was_slot_dropped_ = read_dropped_slot(*items_).has_value();
    });
    source_ = make_source(std::make_shared<const Config>(config_), stop_)
                  ->check(source_memory(state_, *items_));
    add_new(source_.problems, findings_.problems);
    add_new(source_.warnings, findings_.warnings);
    if (source_.gap && !was_slot_dropped_ && config_.source.on_gap == OnGap::Stop) {
      attempt([&] { throw GapError{*source_.gap}; });
    } else if (source_.gap && !was_slot_dropped_) {
      add_new({{"gap in the change stream: " + *source_.gap,
                "none is needed, but every table will be loaded again"}},
              findings_.warnings);
    }
    if (!source_.survey) return;
    for (const TableProblem& problem : source_.survey->problems)
      add_new({{problem.cause, problem.fix}}, findings_.problems);
    for (const TableProblem& problem : inheritance_problems(config_.sinks, *source_.survey)) {
      if (!problem.is_followed) add_new({{problem.cause, problem.fix}}, findings_.problems);
    }
    const bool loads = config_.source.snapshot != SnapshotMode::Never;
    for (const SurveyedTable& table : source_.survey->tables)
      add_new(table.read_obstacles, loads ? findings_.problems : findings_.warnings);
    if (lanes_.size() > config_.sinks.size())
      attempt([&] { OutboxCleaner::make_deleter(config_, *source_.survey, stop_); });
  }

  // What the plans refuse, and then the sinks when they are told them.
  void check_plans() {
    if (!source_.survey || source_.survey->record.empty() ||
        statuses_.size() < config_.sinks.size())
      return;
    const Survey& survey = *source_.survey;
    const bool needs_stream = source_.gap || !survey.kept_from;
    // A running pipeline keeps moving the sinks' positions beyond the survey.
    plan_start({config_, lanes_, survey, source_.gap, !is_running(), wall_clock_now(), random_id()},
               state_);
    if (needs_stream) enter_stream({survey.end}, state_);
    for (const SinkConfig& sink : config_.sinks) {
      const SinkConfig held =
          without_tables(sink, unheld_problems(sink, survey, statuses_.at(sink.name)));
      attempt([&] { blaming_sink(sink.name, [&] { check_plan(survey, held, needs_stream); }); });
    }
  }

  void check_plan(const Survey& survey, const SinkConfig& sink, bool needs_stream) {
    SinkRecord record = state_.sinks.at(sink.name);
    if (is_running()) record.lane.shared_history.reset();
    if (record.lane.is_paused) {
      add_new({{fmt::format("sink {} is paused", sink.name),
                fmt::format("run `tidemark resume --sink {}`", sink.name)}},
              findings_.warnings);
    }
    if (!needs_stream && !is_running()) require_backlog(record.lane);
    plan_lane(lane_facts(config_, survey, sink, statuses_.at(sink.name), state_), record);
    for (const SurveyedTable& table : survey.tables) {
      const auto copy = record.tables.find(table.shape->name);
      const CopyJob* const job = copy == record.tables.end() ? nullptr : copy->second.job();
      if (job == nullptr || !job->required) continue;
      add_new(table.read_obstacles, findings_.problems);
      // A running pipeline's load has its snapshot already.
      if (job->is_load() && !needs_stream && !is_running() && source_.snapshot_obstacle)
        add_new({*source_.snapshot_obstacle}, findings_.problems);
    }
    check_removals(config_, survey, sink, record, full_context(sink));
  }

  void check_paths() {
    if (!source_.survey) return;
    for (const SinkConfig& sink : config_.sinks)
      add_new(check_json_paths(*source_.survey, sink, stop_), findings_.warnings);
  }

  void require_backlog(const LaneRecord& lane) const {
    if (lane.can_be_rebuilt || config_.source.on_gap != OnGap::Stop || !lane.cursor ||
        !state_.released || *lane.cursor >= state_.released->offset)
      return;
    const Lsn released = state_.released->offset;
    const std::filesystem::path directory = config_.journal.dir / state_.epoch.id;
    const auto run = journal::recover_run(local_files(), directory,
                                          journal::list_segments(local_files(), directory),
                                          state_.epoch, released);
    if (run.empty() || run.front().start.through.after > Cursor::at(*lane.cursor).after ||
        run.back().end.through.boundary < released)
      throw BacklogLost{*lane.cursor, released}.as_stop();
  }

  [[nodiscard]] bool is_running() const {
    return source_.is_being_read || is_listening(socket_in(config_.state_dir));
  }

  [[nodiscard]] SinkContext full_context(const SinkConfig& sink) const {
    SinkContext context = context_for(config_, *source_.survey, sink, state_, stop_);
    context.may_be_running = context.has_standbys || is_running();
    context.notes = sink_notes(*items_, sink);
    context.routes = route_notes(*items_, sink);
    return context;
  }

  void note_status(const SinkConfig& sink, SinkStatus status) {
    for (const TableProblem& problem : unheld_problems(sink, *source_.survey, status))
      unheld_.push_back({problem.cause, problem.fix});
    statuses_.emplace(sink.name, std::move(status));
  }

  // A sink stops at its first complaint, so after one it is asked again, table by table.
  void check_sink(const SinkConfig& sink) {
    const auto complaint_of = [&](bool is_whole, const std::function<void()>& step) {
      std::optional<Problem> problem = problem_in([&] {
        try {
          blaming_sink(sink.name, step);
        } catch (const UsageError&) {
          // The sink's settings may name a table that was left out.
          if (is_whole) throw;
        }
      });
      if (problem) add_new({*problem}, findings_.problems);
      return problem ? problem->cause : "";
    };
    SinkContext context{.pipeline = config_.name,
                        .scratch_dir = config_.source.spill_dir,
                        .memory_budget = config_.memory_budget,
                        .stop = stop_};
    bool has_context = false;
    if (source_.survey) {
      const auto problem =
          problem_in([&] { blaming_sink(sink.name, [&] { context = full_context(sink); }); });
      if (problem && source_.has_all_tables) add_new({*problem}, findings_.problems);
      has_context = !problem;
    }
    const std::vector<SinkTable> tables = std::exchange(context.tables, {});
    const Duration limit = config_.retry.give_up_after.value_or(kLongestWaitForSink);
    bool has_answered = true;
    const std::string general = complaint_of(false, [&] {
      try {
        check_within(limit, *sink.sink, context);
      } catch (const RetryError&) {
        has_answered = false;
        throw;
      }
    });
    if (!has_answered || !has_context) return;
    context.tables = tables;
    const std::string first =
        complaint_of(source_.has_all_tables, [&] { note_status(sink, sink.sink->check(context)); });
    if (first.empty() || first == general) return;
    for (const SinkTable& table : tables) {
      context.tables = {table};
      complaint_of(false, [&] { sink.sink->check(context); });
    }
  }

  const Config& config_;
  std::stop_token stop_;
  std::vector<SinkConfig> lanes_ = OutboxCleaner::with_cleaner(config_);
  std::unique_ptr<Items> items_ = peek_items(config_, stop_);
  Findings findings_;
  // These join the problems last, since a table that a sink goes without hinders no other check.
  std::vector<Problem> unheld_;
  // The warnings that `run` would log.
  std::vector<Problem> heard_;
  State state_;
  bool was_slot_dropped_ = false;
  Source::Findings source_;
  // By sink name.
  std::map<std::string, SinkStatus> statuses_;
};

}  // namespace

Findings check_pipeline(const Config& config, const std::stop_token& stop) {
  return Checker{config, stop}.run();
}

}  // namespace tidemark
