#include "api/table_verbs.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "api/client.h"
#include "api/repairs.h"
#include "engine/verbs/backfill.h"
#include "os/log.h"
#include "verify/verify.h"

namespace tidemark::api {
namespace {

constexpr Duration kTimeToEnterBackfill = std::chrono::seconds{10};

std::string body_of(const nlohmann::json& reply) {
  return reply.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

bool is_asked_for(const Parameters& parameters, const std::string& name) {
  const std::string value = parameters.one(name).value_or("false");
  if (value == "true" || value == "false") return value == "true";
  throw UsageError{name + " is neither true nor false", fmt::format("write {}=true", name)};
}

VerifyOptions choose_copies(const Config& config, const Parameters& parameters) {
  VerifyOptions chosen{.sinks = parameters.all("sink")};
  for (const std::string& sink : chosen.sinks) config.require_sink(sink);
  for (const std::string& table : parameters.all("table")) {
    const auto pattern = TablePattern::parse(table, config.source.naming);
    if (!pattern) {
      throw UsageError{fmt::format("'{}' is not a table name", table),
                       "write one such as orders or billing.*"};
    }
    chosen.tables.push_back(*pattern);
  }
  return chosen;
}

void require_active(const EngineLink& link) {
  if (link.monitor().phase() == Phase::StandingBy)
    throw StopError{"this instance is standing by", "ask the active instance"};
}

std::string order_backfill(const CopyName& name, const CopyFigures& copy, bool cancels,
                           const EngineLink& link) {
  const auto& [sink, table] = name;
  if (copy.work == CopyFigures::Work::Load) {
    throw StopError{fmt::format("{} is being loaded into sink {}", table.text(), sink),
                    "let that finish"};
  }
  const BackfillRequest request{
      .kind = cancels ? BackfillRequest::Kind::Cancel : BackfillRequest::Kind::Read,
      .table = table,
      .sink = sink};
  if (!link.repeat([&](Engine& engine) { return request_backfill(engine, request).has_value(); },
                   kTimeToEnterBackfill))
    throw RetryError{"the pipeline is not streaming"};
  return fmt::format("the backfill of {} into sink {} is {}", table.text(), sink,
                     cancels ? "cancelled" : "queued");
}

// One copy's refusal does not keep the others from their backfills.
std::string backfill_copies(const VerifyOptions& chosen, bool cancels, const EngineLink& link) {
  require_active(link);
  std::vector<std::string> done;
  std::vector<Problem> refusals;
  for (const auto& [name, copy] : link.monitor().snapshot().copies) {
    if (!any_matches(chosen.tables, name.second) ||
        (!chosen.sinks.empty() && std::ranges::count(chosen.sinks, name.first) == 0))
      continue;
    try {
      done.push_back(order_backfill(name, copy, cancels, link));
      log::info("{}", done.back());
    } catch (const StopError& error) {
      refusals.push_back({std::string{error.cause()}, std::string{error.fix()}});
    }
  }
  if (done.empty()) {
    refuse(refusals);
    throw UsageError{"those sinks get no such table", "use a name that /v1/status gives"};
  }
  std::vector<std::string> refused;
  refused.reserve(refusals.size());
  for (const Problem& refusal : refusals) refused.push_back(refusal.cause);
  return body_of({{"done", done}, {"refused", refused}});
}

}  // namespace

VerbWork backfill_work(const Config& config, const ServerRequest& request) {
  const Parameters parameters{request, {"sink", "table", "cancel"}};
  const VerifyOptions chosen = choose_copies(config, parameters);
  if (chosen.tables.empty())
    throw UsageError{"a backfill needs a table", "add table=NAME, or table=*.* for all"};
  return [chosen, cancels = is_asked_for(parameters, "cancel")](const EngineLink& link) {
    return backfill_copies(chosen, cancels, link);
  };
}

VerbWork verify_work(const Config& config, const ServerRequest& request) {
  const Parameters parameters{request, {"sink", "table", "repair"}};
  return [chosen = choose_copies(config, parameters),
          repairs = is_asked_for(parameters, "repair")](const EngineLink& link) {
    require_active(link);
    Client pipeline{link.monitor().config()->state_dir, link.stop()};
    VerifyOptions options = chosen;
    if (repairs) options.repair = [&pipeline](Repair& rows) { have_repaired(pipeline, rows); };
    const VerifyReport report = verify_as_job(link.monitor(), options, link.stop());
    if (!report.compared_anything() && !report.found_faults())
      throw StopError{report.summary(), "choose a sink that holds rows, once its loads are done"};
    log::info("verify: {}", report.summary());
    return body_of(
        {{"done", nlohmann::json::array({report.summary()})}, {"left", report.unrepaired_rows()}});
  };
}

}  // namespace tidemark::api
