#pragma once

#include <microhttpd.h>

#include "net/http_server.h"

namespace tidemark::net {

// One request, from its head to the end of its reply.
struct Exchange {
  ServerRequest request;
  PendingReply pending;
  std::optional<ServerReply> reply;
  // For a streamed reply, whose body holds its latest piece: the bytes of that piece that were
  // sent.
  std::size_t sent = 0;
  bool ended = false;
  bool suspended = false;

  // Asks for the reply or its next piece. Returns whether libmicrohttpd has anything to send.
  bool poll() {
    if (!reply) return (reply = pending()).has_value();
    if (ended || sent < reply->body.size()) return true;
    std::optional<std::string> piece = reply->more();
    ended = !piece;
    reply->body = std::move(piece).value_or("");
    sent = 0;
    return ended || !reply->body.empty();
  }

  void abandon() {
    ended = true;
    if (!reply) reply = {503, R"({"error":"the pipeline is stopping","fix":"ask again"})"};
  }
};

struct Client {
  MHD_Connection* connection = nullptr;
  // Since when the client has owed us a request. Unset while a complete one is being served.
  std::optional<Instant> expected_since;
  Exchange exchange;

  [[nodiscard]] int socket() const {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
  }
  void suspend() {
    exchange.suspended = true;
    MHD_suspend_connection(connection);
  }
  void resume() {
    exchange.suspended = false;
    MHD_resume_connection(connection);
  }
};

// Refuses a request that is too large.
MHD_Result read_head(Client& client, const char* method, const char* path);
// The reply must last until the exchange ends.
MHD_Result send_reply(Client& client, ServerReply& reply);

}  // namespace tidemark::net
