#include "api/backfills.h"

#include <nlohmann/json.hpp>

#include "api/client.h"
#include "api/engine_request.h"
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

Message message_of(const BackfillRequest& request) {
  return {{"release", TIDEMARK_VERSION},  {"kind", request.kind}, {"schema", request.table.schema},
          {"table", request.table.table}, {"sink", request.sink}, {"where", request.condition},
          {"keys", request.keys_file},    {"rate", request.rate}};
}

std::string status_text_of(const BackfillStatus& status) {
  return text_of({{"activity", status.figures.activity},
                  {"rows", status.figures.rows},
                  {"estimate", status.figures.estimated_rows},
                  {"ended", status.ended},
                  {"failure", status.failure.value_or("")}});
}

}  // namespace

// A message with an id asks how that backfill stands, and one with no table how tables are named.
PendingReply answer_about_backfills(Control& control, Monitor& monitor,
                                    const ServerRequest& request) try {
  const Message message = Message::parse(request.body);
  if (message.contains("naming")) {
    const Naming naming = monitor.config()->source.naming;
    return [body = text_of(
                {{"default_schema", naming.default_schema}, {"folds_case", naming.folds_case}})] {
      return std::optional{ServerReply{200, body}};
    };
  }
  return ask_engine(control, monitor,
                    [wanted = request_from(message),
                     id = message.value("id", "")](Engine& engine) -> std::optional<std::string> {
                      if (!id.empty()) return status_text_of(backfill_status(engine, wanted, id));
                      const auto made = request_backfill(engine, wanted);
                      return made ? std::optional{text_of({{"id", *made}})} : std::nullopt;
                    });
} catch (const Message::exception&) {
  throw UsageError{"the request is malformed", "use `tidemark backfill`"};
}

Naming ask_for_naming(Client& pipeline) {
  const Message answer = Message::parse(
      pipeline.ask({.url = std::string{kBackfillsPath},
                    .body = text_of({{"release", TIDEMARK_VERSION}, {"naming", true}})}));
  return {answer.at("default_schema"), answer.at("folds_case")};
}

std::string submit_backfill(Client& pipeline, const BackfillRequest& request) {
  const std::string body = text_of(message_of(request));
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

void wait_for_backfill(Client& pipeline, const BackfillRequest& request, const std::string& id,
                       const std::function<void(const BackfillStatus&)>& on_status) {
  Message question = message_of(request);
  question["id"] = id;
  const std::string body = text_of(question);
  while (sleep_unless_stopped(50ms, pipeline.stop())) {
    const Message answer = Message::parse(pipeline.ask(
        {.url = std::string{kBackfillsPath}, .body = body, .timeout = Duration::max()}));
    const std::string failure = answer.at("failure");
    if (!failure.empty())
      throw StopError{"the backfill did not finish: " + failure,
                      "remove that cause, and run it again if it is still needed"};
    const BackfillStatus status{{.activity = answer.at("activity"),
                                 .rows = answer.at("rows"),
                                 .estimated_rows = answer.at("estimate")},
                                answer.at("ended")};
    on_status(status);
    if (status.ended) return;
  }
  throw Cancelled{};
}

}  // namespace tidemark::api
