#include "api/engine_request.h"

namespace tidemark::api {

PendingReply ask_engine(Control& control, Monitor& monitor, Control::Request request) {
  const auto ticket = std::make_shared<Control::Ticket>(std::move(request));
  const std::shared_future<std::string> outcome = ticket->outcome.get_future();
  control.submit(ticket);
  return [&monitor, ticket, outcome]() -> std::optional<ServerReply> {
    if (outcome.wait_for(Duration{}) == std::future_status::ready)
      return ServerReply{200, outcome.get()};
    if (monitor.phase() != Phase::StandingBy) return std::nullopt;
    throw Refusal{409, "this instance is standing by",
                  "run the command beside the active instance"};
  };
}

}  // namespace tidemark::api
