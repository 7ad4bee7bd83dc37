#include "api/server.h"

#include "api/backfills.h"
#include "api/client.h"
#include "api/guard.h"
#include "api/metrics.h"
#include "api/page.h"
#include "api/status_report.h"
#include "api/wait.h"
#include "os/file.h"
#include "os/local_socket.h"
#include "os/log.h"
#include "status/assessment.h"

namespace tidemark::api {
namespace {

constexpr const char* kPlainText = "text/plain; charset=utf-8";

Descriptor listen_and_say(const ApiConfig& config, net::ListenAddress address) {
  Descriptor socket = net::listen_on(address);
  log::info("listening on {}://{}", config.cert_file.empty() ? "http" : "https", address.text());
  return socket;
}

std::optional<ServerReply> page_reply(std::string_view path) {
  const auto content =
      path.starts_with('/') ? page_file(path == "/" ? "index.html" : path.substr(1)) : std::nullopt;
  if (!content) return std::nullopt;
  std::string type = "text/html";
  if (path.ends_with(".css")) type = "text/css";
  if (path.ends_with(".js")) type = "text/javascript";
  return ServerReply{200, std::string{*content}, type + "; charset=utf-8"};
}

ServerReply with_common_headers(ServerReply reply, const char* methods) {
  reply.headers = {{"Cache-Control", "no-store"},
                   {"X-Content-Type-Options", "nosniff"},
                   {"Cross-Origin-Resource-Policy", "same-origin"},
                   {"Referrer-Policy", "same-origin"},
                   {"X-Frame-Options", "DENY"},
                   {"Content-Security-Policy",
                    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
                    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"}};
  if (reply.status == 401) reply.headers["WWW-Authenticate"] = "Bearer";
  if (reply.status == 405) reply.headers["Allow"] = methods;
  return reply;
}

}  // namespace

Server::Server(Monitor& monitor, Verbs& verbs, Control& control)
    : Server{monitor, verbs, &control, listen_at(socket_in(monitor.config()->state_dir)), {}} {}

Server::Server(Monitor& monitor, Verbs& verbs, net::ListenAddress address)
    : Server{monitor, verbs, nullptr, listen_and_say(monitor.config()->api, std::move(address)),
             read_certificate(monitor.config()->api)} {}

Server::Server(Monitor& monitor, Verbs& verbs, Control* control, Descriptor listener,
               net::ServerCertificate certificate)
    : monitor_{monitor},
      verbs_{verbs},
      control_{control},
      feed_{monitor},
      http_{std::move(listener), std::move(certificate),
            [this](const ServerRequest& request) { return answer(request); }},
      news_{monitor, [this] { http_.wake(); }} {}

PendingReply Server::answer(const ServerRequest& request) {
  PendingReply pending;
  try {
    pending = route(request);
  } catch (const std::exception&) {
    pending = at_once(reply_for_error());
  }
  const char* const methods = is_verb_route(request.path) ? "POST" : "GET, HEAD";
  return [pending = std::move(pending), methods]() -> std::optional<ServerReply> {
    try {
      auto reply = pending();
      return reply ? std::optional{with_common_headers(std::move(*reply), methods)} : std::nullopt;
    } catch (const std::exception&) {
      return with_common_headers(reply_for_error(), methods);
    }
  };
}

PendingReply Server::route(const ServerRequest& request) {
  const std::string& path = request.path;
  if (control_ != nullptr && path == kBackfillsPath)
    return answer_about_backfills(*control_, monitor_, request);
  if (control_ == nullptr) refuse_other_sites(monitor_.config()->api, request);
  if (is_verb_route(path)) {
    if (request.method != "POST") throw Refusal{405, "this route changes the pipeline", "use POST"};
    if (control_ == nullptr) require_token_for_change(monitor_.config()->api, request);
    return verbs_.answer(request);
  }
  if (request.method != "GET" && request.method != "HEAD")
    throw Refusal{405, "this route only reads", "use GET"};
  if (auto reply = answer_without_token(request)) return at_once(std::move(*reply));
  if (control_ == nullptr) require_token(monitor_.config()->api, request);

  if (path == "/v1/wait") return wait_for_position(monitor_, request);
  if (path == "/v1/changes") return feed_.answer(request);
  if (path == "/v1/status") return at_once({200, status_json(monitor_.snapshot())});
  if (path == "/metrics")
    return at_once(
        {200, metrics_text(monitor_.snapshot()), "text/plain; version=0.0.4; charset=utf-8"});
  throw Refusal{404, "there is no such route",
                "use /v1/status, /v1/wait, /v1/changes, /metrics, /healthz or /readyz"};
}

// Probes and browsers cannot send a token, so these routes reveal nothing of the data.
std::optional<ServerReply> Server::answer_without_token(const ServerRequest& request) {
  if (request.path == "/healthz") {
    const bool alive =
        monitor_.with_status([](const Status& status) { return is_alive(status, Clock::now()); });
    return ServerReply{alive ? 200U : 503U, alive ? "ok\n" : "hung\n", kPlainText};
  }
  if (request.path == "/readyz") {
    const bool ready = assess(monitor_.snapshot(), Clock::now()).is_ready();
    return ServerReply{ready ? 200U : 503U, ready ? "ok\n" : "not ready; /v1/status says why\n",
                       kPlainText};
  }
  return page_reply(request.path);
}

}  // namespace tidemark::api
