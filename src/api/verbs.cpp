#include "api/verbs.h"

#include <nlohmann/json.hpp>

#include "core/text.h"
#include "engine/verbs/lane_orders.h"
#include "engine/verbs/redrive/redrive.h"
#include "engine/verbs/replay.h"
#include "os/log.h"

namespace tidemark::api {
namespace {

constexpr std::size_t kMostVerbsAtOnce = 32;

std::string path_of(Verb verb) { return fmt::format("/v1/{}", verb_name(verb)); }

std::string report_json(Verb verb, const VerbReport& report) {
  nlohmann::json body{{"done", report.lines}};
  if (verb == Verb::Redrive) body["left"] = report.left;
  return body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

bool has_ended(const std::shared_future<std::string>& outcome) {
  return outcome.wait_for(Duration{}) == std::future_status::ready;
}

std::optional<Verb> verb_at(std::string_view path) {
  for (std::size_t i = 0; i < kVerbNames.size(); ++i) {
    if (path == path_of(static_cast<Verb>(i))) return static_cast<Verb>(i);
  }
  return std::nullopt;
}

std::vector<std::string_view> parameters_of(Verb verb) {
  if (verb == Verb::Replay) return {"sink", "since", "from"};
  if (verb == Verb::Skip) return {"sink", "row"};
  return {"sink"};
}

std::string run_or_refuse(std::string_view name, const VerbWork& work, const EngineLink& link) try {
  return work(link);
} catch (const StopError& error) {
  log::warning("{} is refused: {}", name, error.what());
  throw Refusal{dynamic_cast<const UsageError*>(&error) != nullptr ? 400U : 409U, error.cause(),
                error.fix()};
} catch (const RetryError& error) {
  throw Refusal{409, error.what(), "try again"};
}

}  // namespace

bool is_verb_route(std::string_view path) {
  return verb_at(path) || path == kBackfillRoute || path == kVerifyRoute;
}

VerbRequest make_request(Verb verb, std::vector<std::string> sinks,
                         const std::optional<std::string>& since,
                         const std::optional<std::string>& from) {
  VerbRequest request{verb, std::move(sinks), since ? parse_duration(*since) : std::nullopt,
                      from ? Lsn::parse(*from) : std::nullopt};
  if (verb == Verb::Replay && since.has_value() == from.has_value())
    throw UsageError{"a replay needs one point to start from", "give either --since or --from"};
  if (since && !request.since)
    throw UsageError{"--since is not a duration", "write one with its unit, such as 90s or 1h"};
  if (from && !request.from)
    throw UsageError{"--from is not a position", "write an LSN such as 0/16B3E08"};
  return request;
}

VerbReport ask_for_verb(Client& pipeline, const VerbRequest& request) {
  std::vector<std::string> query;
  query.reserve(request.sinks.size());
  for (const std::string& sink : request.sinks) query.push_back("sink=" + percent_encode(sink));
  if (request.from) query.push_back("from=" + percent_encode(request.from->text()));
  if (request.since)
    query.push_back(fmt::format("since={}ms", *request.since / std::chrono::milliseconds{1}));
  const auto body = nlohmann::json::parse(
      pipeline.ask({.url = path_of(request.verb) + (query.empty() ? "" : '?' + join(query, "&")),
                    .body = "",
                    .timeout = Duration::max()}));
  return {body.at("done").get<std::vector<std::string>>(), body.value("left", std::uint64_t{0})};
}

VerbWork Verbs::work_for(const ServerRequest& request) {
  if (request.path == kBackfillRoute) return backfill_work(*monitor_.config(), request);
  const std::optional<Verb> verb = verb_at(request.path);
  if (!verb) {
    return [this, verify = verify_work(*monitor_.config(), request)](const EngineLink& link) {
      std::string body;
      alone("a verify", [&] { body = verify(link); });
      return body;
    };
  }
  const Parameters parameters{request, parameters_of(*verb)};
  VerbRequest wanted =
      make_request(*verb, parameters.all("sink"), parameters.one("since"), parameters.one("from"));
  wanted.row = parameters.one("row").value_or("");
  return [this, wanted](const EngineLink& link) {
    return report_json(wanted.verb, carry_out(wanted, link));
  };
}

// A verb goes on if its client hangs up.
PendingReply Verbs::answer(const ServerRequest& request) {
  // A body may name a sink, and ignoring it would act on every sink.
  if (const std::string_view body = trim(request.body); !body.empty() && body != "{}")
    throw UsageError{"the request has a body", "put its parameters in the query string"};
  std::packaged_task<std::string(const std::stop_token&)> task{
      [this, name = request.path.substr(request.path.rfind('/') + 1),
       work = work_for(request)](const std::stop_token& ends) {
        std::stop_source stop;
        const std::stop_callback with_service{stop_, [&stop] { stop.request_stop(); }};
        const std::stop_callback with_thread{ends, [&stop] { stop.request_stop(); }};
        return run_or_refuse(name, work, {control_, monitor_, stop.get_token()});
      }};
  const std::shared_future<std::string> outcome = task.get_future();

  const std::scoped_lock lock{mutex_};
  workers_.remove_if([](const Worker& worker) { return has_ended(worker.outcome); });
  if (workers_.size() >= kMostVerbsAtOnce)
    throw Refusal{429, "too many commands are under way", "wait for them to end"};
  workers_.push_back(
      {outcome, std::jthread{[this, task = std::move(task)](const std::stop_token& ends) mutable {
         task(ends);
         monitor_.announce();
       }}});
  return [outcome]() -> std::optional<ServerReply> {
    if (!has_ended(outcome)) return std::nullopt;
    return ServerReply{200, outcome.get()};
  };
}

VerbReport Verbs::carry_out(const VerbRequest& request, const EngineLink& link) {
  VerbReport report;
  if (request.verb == Verb::Reload) {
    if (origin_ == nullptr)
      throw StopError{"the pipeline runs only for a repair", "wait for it to end"};
    const std::scoped_lock lock{reload_mutex_};
    report.lines.push_back(reload(*origin_, request.sinks, link));
  } else {
    for (const std::string& sink : sinks_of(request, *monitor_.config())) {
      if (request.verb == Verb::Redrive) {
        alone("a redrive of sink " + sink, [&] { redrive(sink, link, report); });
      } else {
        report.lines.push_back(request.verb == Verb::Replay ? replay(request, sink, link)
                                                            : order_lane(request, sink, link));
      }
    }
  }
  for (const std::string& line : report.lines) log::info("{}", line);
  return report;
}

void Verbs::alone(const std::string& what, const std::function<void()>& work) {
  const auto leave = [&] {
    const std::scoped_lock lock{mutex_};
    under_way_.erase(what);
  };
  if (const std::scoped_lock lock{mutex_}; !under_way_.insert(what).second)
    throw StopError{what + " is under way", "wait for it to end"};
  try {
    work();
  } catch (...) {
    leave();
    throw;
  }
  leave();
}

}  // namespace tidemark::api
