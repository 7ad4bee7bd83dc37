#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/time.h"
#include "core/units.h"
#include "os/password_command.h"

namespace tidemark::net {

// The default limit on a reply's body that is held in memory.
inline constexpr std::size_t kLargestReply = 64 * kMiB;

class ReplyTooLarge : public RetryError {
 public:
  using RetryError::RetryError;
};

struct HttpOptions {
  // Whole lines such as "Authorization: Bearer x", sent with every request.
  std::vector<std::string> headers;
  // Trust these certificates instead of the system's.
  std::string ca_file;
  // A client certificate in PEM, read for each new connection. Its file may hold the key too.
  std::string cert_file;
  std::string key_file;
  // For basic authentication, unless the user is empty.
  std::string user;
  std::string password;
  // Prints the password, or where there is no user a token, which is sent after `token_lead`. It
  // runs for each new connection, and again after a 401.
  PasswordCommand password_command;
  std::string token_lead = "Authorization: Bearer ";
  // Connect to this socket, whatever the URL's host.
  std::string unix_socket;
};

struct HttpRequest {
  // Errors repeat it up to its query string, so that part must hold no secret.
  std::string url;
  // What errors say instead, if not empty.
  std::string name;
  std::optional<std::string_view> body;
  std::string_view content_type = "application/json";
  // By default POST with a body, and GET without.
  const char* method = nullptr;
  // Whole lines, beside those of the client's options.
  std::vector<std::string> headers;
  // The longest that nothing may be sent or received.
  Duration timeout = std::chrono::seconds{60};
  // A larger body is ReplyTooLarge.
  std::size_t largest_reply = kLargestReply;
  // Takes a 200 reply's body piece by piece, instead of the response.
  std::function<void(std::string_view)> on_body;
  // Called several times a second while the request takes its time.
  std::function<void()> on_wait;
};

struct HttpResponse {
  long status = 0;
  std::string body;
  // From a Retry-After header, in either of its forms.
  std::optional<Duration> retry_after;
};

// Makes one request at a time over a connection that it keeps, and follows no redirects. Any status
// is a response; a 401 is one only when the password command's newest output was refused, and
// callers make it LoginRefused. A failed or cut transfer is a RetryError, a failed password command
// or a refused client certificate LoginRefused, an untrusted server PassingRefusal, and a requested
// stop Cancelled.
class HttpClient {
 public:
  explicit HttpClient(HttpOptions options);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  HttpResponse send(const HttpRequest& request, const std::stop_token& stop);
  // Connects as send() would, through any proxy, and sends nothing.
  static void probe(HttpOptions options, const HttpRequest& request, const std::stop_token& stop);

 private:
  struct Handles;
  std::unique_ptr<Handles> handles_;
};

// Whether `text` is free of control characters, and so cannot end a header early.
bool is_header_value(std::string_view text);

}  // namespace tidemark::net
