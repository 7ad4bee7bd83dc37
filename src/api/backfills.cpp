#include "api/backfills.h"

#include <nlohmann/json.hpp>

#include "api/client.h"
#include "os/log.h"

namespace tidemark::api {
namespace {

using namespace std::chrono_literals;
using Message = nlohmann::json;

std::string text_of(const Message& message) {
  return message.dump(-1, ' ', false, Message::error_handler_t::replace);
}

BackfillRequest request_from(const Message& message) {
  if (message.at("release") != TIDEMARK_VERSION)
    throw UsageError{"the running pipeline is of another release", "use its own binary"};
  BackfillRequest request{message.at("kind"), {message.at("schema"), message.at("table")},
                          message.at("sink"), message.at("where"),
                          message.at("keys"), message.at("rate")};
  if (request.keys_file.find('/') != std::string::npos ||
      (!request.keys_file.empty() && !request.keys_file.ends_with(".keys"))) {
    throw UsageError{"the list of keys is not in the state directory",
                     "use `tidemark verify --repair`"};
  }
  return request;
}

PendingReply start_backfill(Control& control, Monitor& monitor, BackfillRequest request) {
  const auto ticket = std::make_shared<Control::Ticket>(std::move(request));
  const std::shared_future<std::string> outcome = ticket->outcome.get_future();
  control.submit(ticket);
  return [&monitor, ticket, outcome]() -> std::optional<ServerReply> {
    if (outcome.wait_for(0s) == std::future_status::ready)
      return ServerReply{200, text_of({{"id", outcome.get()}})};
    if (monitor.phase() != Phase::StandingBy) return std::nullopt;
    throw Refusal{409, "this instance is standing by",
                  "run the command beside the active instance"};
  };
}

}  // namespace

PendingReply answer_about_backfills(Control& control, Monitor& monitor,
                                    const ServerRequest& request) try {
  if (request.method == "POST")
    return start_backfill(control, monitor, request_from(Message::parse(request.body)));
  if (monitor.phase() == Phase::StandingBy)
    throw Refusal{409, "this instance is standing by",
                  "the active instance goes on with the backfill"};
  const BackfillStatus status = control.status(Parameters{request, {"id"}}.one("id").value_or(""));
  return at_once({200, text_of({{"phase", status.phase},
                                {"rows", status.rows},
                                {"estimate", status.estimated_rows},
                                {"ended", status.ended},
                                {"failure", status.failure.value_or("")}})});
} catch (const Message::exception&) {
  throw UsageError{"the request is malformed", "use `tidemark backfill`"};
}

std::string submit_backfill(Client& pipeline, const BackfillRequest& request) {
  const std::string body = text_of({{"release", TIDEMARK_VERSION},
                                    {"kind", request.kind},
                                    {"schema", request.table.schema},
                                    {"table", request.table.table},
                                    {"sink", request.sink},
                                    {"where", request.condition},
                                    {"keys", request.keys_file},
                                    {"rate", request.rate}});
  const auto on_wait = [started = Clock::now()] {
    if (Clock::now() - started > 2s)
      log::warn_once("the pipeline is loading or connecting; waiting for it to stream");
  };
  return Message::parse(pipeline.ask({.url = std::string{kBackfillsPath},
                                      .body = body,
                                      .timeout = Duration::max(),
                                      .on_wait = on_wait}))
      .at("id");
}

void wait_for_backfill(Client& pipeline, const std::string& id,
                       const std::function<void(const BackfillStatus&)>& on_status) {
  while (sleep_unless_stopped(50ms, pipeline.stop())) {
    const Message answer =
        Message::parse(pipeline.ask({.url = fmt::format("{}?id={}", kBackfillsPath, id)}));
    const std::string failure = answer.at("failure");
    if (!failure.empty())
      throw StopError{"the backfill did not finish: " + failure,
                      "remove that cause, and run it again if it is still needed"};
    const BackfillStatus status{answer.at("phase"), answer.at("rows"), answer.at("estimate"),
                                answer.at("ended")};
    on_status(status);
    if (status.ended) return;
  }
  throw Cancelled{};
}

}  // namespace tidemark::api
