#include "pipeline/control/control_socket.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "os/log.h"
#include "os/wait.h"

namespace tidemark {
namespace {

using Message = nlohmann::json;

constexpr const char* kSocketName = "control.sock";
constexpr int kProtocol = 1;

std::string line_of(const Message& message) {
  return message.dump(-1, ' ', false, Message::error_handler_t::replace);
}

BackfillRequest request_from(const Message& message) {
  BackfillRequest request{message.at("kind"), {message.at("schema"), message.at("table")},
                          message.at("sink"), message.at("where"),
                          message.at("keys"), message.at("rate")};
  if (request.keys_file.find('/') != std::string::npos ||
      (!request.keys_file.empty() && !request.keys_file.ends_with(".keys"))) {
    throw StopError{"the list of keys is not in the state directory",
                    "use `tidemark verify --repair`"};
  }
  return request;
}

Message ask_pipeline(const std::filesystem::path& state_dir, Message question) {
  question["protocol"] = kProtocol;
  const std::optional<std::string> line =
      ask_local_socket(state_dir / kSocketName, line_of(question));
  Message answer = Message::parse(line.value_or(""), nullptr, false);
  if (!answer.is_object()) {
    throw StopError{fmt::format("no pipeline is running with its state in {}", state_dir.string()),
                    "start `tidemark run`, which also resumes any backfill that was begun"};
  }
  if (answer.contains("cause")) throw StopError{answer.value("cause", ""), answer.value("fix", "")};
  return answer;
}

}  // namespace

ControlServer::ControlServer(const std::filesystem::path& state_dir, Control& control)
    : control_{control},
      listener_{state_dir / kSocketName},
      thread_{[this](const std::stop_token& stop) {
        listener_.serve([&](const std::string& line) { return answer(line, stop); }, stop);
      }} {}

std::string ControlServer::answer(const std::string& line, const std::stop_token& stop) try {
  const Message question = Message::parse(line);
  if (question.at("protocol") != kProtocol)
    throw StopError{"the running pipeline is of another release", "use its own binary"};
  if (!question.contains("id"))
    return line_of({{"id", control_.submit(request_from(question), stop)}});
  const BackfillStatus status = control_.status(question.at("id"));
  return line_of({{"phase", status.phase},
                  {"rows", status.rows},
                  {"estimate", status.estimated_rows},
                  {"ended", status.ended},
                  {"failure", status.failure.value_or("")}});
} catch (const RetryError& error) {
  return line_of({{"later", error.what()}});
} catch (const StopError& error) {
  return line_of({{"cause", error.cause()}, {"fix", error.fix()}});
} catch (const Message::exception&) {
  return line_of({{"cause", "the request is malformed"}, {"fix", "use `tidemark backfill`"}});
}

bool ControlClient::pipeline_is_running() const {
  return ask_local_socket(state_dir_ / kSocketName, "").has_value();
}

std::string ControlClient::submit(const BackfillRequest& request) const {
  while (!stop_.stop_requested()) {
    const Message answer = ask_pipeline(state_dir_, {{"kind", request.kind},
                                                     {"schema", request.table.schema},
                                                     {"table", request.table.table},
                                                     {"sink", request.sink},
                                                     {"where", request.condition},
                                                     {"keys", request.keys_file},
                                                     {"rate", request.rate}});
    if (answer.contains("id")) return answer["id"];
    log::warn_once(answer.value("later", "") + "; waiting for it to stream");
  }
  throw Cancelled{};
}

void ControlClient::wait_for_end(
    const std::string& id, const std::function<void(const BackfillStatus&)>& on_status) const {
  while (sleep_unless_stopped(std::chrono::milliseconds{50}, stop_)) {
    const Message answer = ask_pipeline(state_dir_, {{"id", id}});
    const std::string failure = answer.value("failure", "");
    if (!failure.empty())
      throw StopError{"the backfill did not finish: " + failure,
                      "run it again if it is still needed"};
    const BackfillStatus status{answer.value("phase", ""), answer.value("rows", std::uint64_t{0}),
                                answer.value("estimate", std::uint64_t{0}),
                                answer.value("ended", false)};
    on_status(status);
    if (status.ended) return;
  }
  throw Cancelled{};
}

}  // namespace tidemark
