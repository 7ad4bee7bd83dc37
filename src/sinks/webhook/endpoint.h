#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "sinks/http_settings.h"
#include "sinks/sink.h"

namespace tidemark::webhook {

// A receiver of messages, signed as the Standard Webhooks specification says.
class Endpoint {
 public:
  Endpoint(const Setting& url, const Setting& section);

  // The URL for logs. Its path may be a secret, so a digest stands for it.
  [[nodiscard]] std::string name() const;
  // Only opens a connection, since any request might have an effect.
  void probe(const std::stop_token& stop) const;
  // Throws if a certificate is refused or the password command fails, so that a first start
  // stops on that mistake. A receiver that is away is left for post() to wait for.
  void try_login(const std::stop_token& stop) const;
  void connect(const SinkSession& session);
  void close() { http_.reset(); }

  // Tries until the receiver takes the message or refuses its content. Returns that status.
  // With `insist_on`, which names the message's one record, a refusal is tried again too.
  long post(const std::string& id, std::string_view body, const Event* insist_on);

 private:
  [[nodiscard]] std::vector<std::string> headers_for(const std::string& id,
                                                     std::string_view body) const;

  std::string sink_name_;
  HttpTarget target_;
  std::vector<std::string> signing_keys_;
  Duration timeout_ = std::chrono::seconds{30};
  std::unique_ptr<net::HttpClient> http_;
  SinkSession session_;
};

}  // namespace tidemark::webhook
