#include "engine/verbs/backfill.h"

#include "engine/engine.h"
#include "os/log.h"
#include "transform/sink_view.h"
#include "transform/unheld_tables.h"

namespace tidemark {
namespace {

struct Targets {
  const SurveyedTable* table = nullptr;
  std::vector<const SinkConfig*> sinks;
};

Targets targets_of(const Stage& stage, const BackfillRequest& request) {
  Targets targets;
  for (const SurveyedTable& table : stage.survey->tables) {
    if (table.shape->name == request.table) targets.table = &table;
  }
  for (const SinkConfig& sink : stage.config->sinks) {
    if (targets.table != nullptr && (request.sink.empty() || request.sink == sink.name) &&
        gets_table(sink, *targets.table))
      targets.sinks.push_back(&sink);
  }
  if (!targets.sinks.empty()) return targets;
  throw StopError{fmt::format("the running pipeline sends no table {}{}", request.table.text(),
                              request.sink.empty() ? "" : " to a sink named " + request.sink),
                  "correct the name, or add it to the config and run `tidemark reload`"};
}

void require_possible(const Stage& stage, const BackfillRequest& request,
                      const SurveyedTable& table, const SinkConfig& sink, const CopyRecord& copy) {
  const std::string name = request.table.text();
  if (request.kind == BackfillRequest::Kind::Rebuild && !sink.sink->capabilities().rebuilds) {
    throw StopError{fmt::format("sink {} has no index to rebuild", sink.name),
                    "name a search sink with --sink, or use `tidemark backfill`"};
  }
  if (copy.job() != nullptr || !copy.rebuild.empty()) {
    throw StopError{fmt::format("{} is already being backfilled into sink {}", name, sink.name),
                    "wait for that, or end it with --cancel"};
  }
  if (request.kind != BackfillRequest::Kind::Reload && !gets_by_key(*stage.config, sink, table)) {
    throw StopError{
        fmt::format(
            "{} cannot be backfilled into sink {}: it has no key there, or is an outbox, or not "
            "all its operations are sent, as under changed or a where that uses op or old",
            name, sink.name),
        table.key.empty() ? "give it a primary key" : "choose another sink with --sink"};
  }
}

CopyJob job_for(const BackfillRequest& request, std::string id) {
  if (request.kind == BackfillRequest::Kind::Reload)
    return {.id = std::move(id),
            .placement = CopyJob::Placement::Snapshot,
            .required = true,
            .removal = Removal::Truncate};
  CopyJob job{.id = std::move(id),
              .condition = request.condition,
              .keys_file = request.keys_file,
              .rate = request.rate};
  if (job.is_whole()) job.removal = Removal::InMirrors;
  return job;
}

// A sink that cannot hold the table is passed over, unless no other is left.
void leave_out_unfit(const State& state, const TableName& table, Targets& targets) {
  std::vector<Problem> problems;
  std::erase_if(targets.sinks, [&](const SinkConfig* sink) {
    const std::vector<TableProblem> unheld = unheld_problems(*sink, state);
    const auto found = std::ranges::find(unheld, table, &TableProblem::table);
    if (found != unheld.end()) problems.push_back({found->cause, found->fix});
    return found != unheld.end();
  });
  if (targets.sinks.empty()) refuse(problems);
}

// A sink that has yet to be loaded will get every row anyway.
void leave_out_loading(const State& state, const Stage& stage, const BackfillRequest& request,
                       Targets& targets) {
  std::erase_if(targets.sinks, [&](const SinkConfig* sink) {
    const CopyRecord* const copy = state.find_copy(sink->name, request.table);
    if (copy == nullptr || copy->is_left_out() ||
        (copy->job() != nullptr && copy->job()->is_load()))
      return true;
    if (request.kind != BackfillRequest::Kind::Cancel)
      require_possible(stage, request, *targets.table, *sink, *copy);
    return false;
  });
}

void cancel(Engine& engine, const Stage& stage, const BackfillRequest& request,
            const Targets& targets) {
  Parts& parts = engine.parts();
  const std::string name = request.table.text();
  bool was_running = false;
  bool is_needed = false;
  for (const SinkConfig* const sink : targets.sinks) {
    parts.state.edit_copy({sink->name, request.table}, stage.epoch, [&](CopyRecord& copy) {
      if (copy.job() == nullptr) return;
      was_running = true;
      is_needed = is_needed || copy.job()->must_finish();
      if (copy.job()->must_finish()) return;
      // Under the state's lock, so that the lane cannot first report the job as replaced.
      parts.monitor.note_job(report_on({sink->name, request.table}, *copy.job(),
                                       JobState::Cancelled, "it was cancelled"));
      copy.state = CopyRecord::Following{};
      copy.rebuild.clear();
    });
  }
  if (!was_running)
    throw StopError{fmt::format("{} is not being backfilled", name), "none is needed"};
  if (is_needed) {
    throw StopError{fmt::format("a copy of {} would be left wrong without this backfill", name),
                    "let it finish, or take the table out of the config"};
  }
  log::info("the backfill of {} is cancelled", name);
}

}  // namespace

std::optional<std::string> request_backfill(Engine& engine, const BackfillRequest& request) {
  Parts& parts = engine.parts();
  const std::shared_ptr<const Stage> stage = parts.board.stage();
  if (!stage || stage->trial) return std::nullopt;
  Targets targets = targets_of(*stage, request);
  const bool cancels = request.kind == BackfillRequest::Kind::Cancel;
  parts.state.read([&](const State& state) {
    leave_out_unfit(state, request.table, targets);
    leave_out_loading(state, *stage, request, targets);
  });
  if (targets.sinks.empty()) return std::nullopt;

  const CopyJob job = job_for(request, parts.runner.random_id());
  const auto tell_lanes = [&] {
    parts.state.save();
    for (const SinkConfig* const sink : targets.sinks) {
      if (Lane* const lane = engine.find_lane(sink->name)) lane->look_at_record();
    }
  };
  try {
    if (cancels) cancel(engine, *stage, request, targets);
  } catch (const StopError&) {
    tell_lanes();
    throw;
  }
  for (const SinkConfig* const sink : cancels ? std::vector<const SinkConfig*>{} : targets.sinks) {
    parts.state.edit_copy({sink->name, request.table}, stage->epoch, [&](CopyRecord& copy) {
      if (request.kind == BackfillRequest::Kind::Rebuild) copy.rebuild = job.id;
      if (copy.job() == nullptr) copy.state = job;
    });
  }
  tell_lanes();
  return job.id;
}

BackfillStatus backfill_status(Engine& engine, const BackfillRequest& request,
                               const std::string& id) {
  Parts& parts = engine.parts();
  std::vector<std::string> running;
  parts.state.read([&](const State& state) {
    for (const SinkConfig& sink : engine.config()->sinks) {
      const CopyRecord* const copy = state.find_copy(sink.name, request.table);
      if (copy != nullptr && (copy->job() != nullptr || !copy->rebuild.empty()) &&
          (request.sink.empty() || request.sink == sink.name))
        running.push_back(sink.name);
    }
  });
  const Monitor::JobNews news = parts.monitor.job_news(id);
  BackfillStatus status{
      .figures = {.rows = news.rows}, .ended = running.empty(), .failure = news.failure};
  for (const std::string& name : running) {
    parts.monitor.with_sink(name, [&](const SinkFigures& sink) {
      const bool is_at_it = sink.job && (sink.job->job_id == id || !sink.job->table);
      status.figures =
          is_at_it ? *sink.job : JobFigures{.activity = "waiting for another backfill"};
      if (sink.state != LaneState::Following && sink.state != LaneState::Loading)
        status.figures.activity =
            fmt::format("waiting for sink {}, which is {}", name, lane_state_name(sink.state));
      if (sink.state == LaneState::Parked && sink.failure)
        status.failure = fmt::format("sink {} is parked: {}", name, sink.failure->cause);
    });
  }
  return status;
}

}  // namespace tidemark
