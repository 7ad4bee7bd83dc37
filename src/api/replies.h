#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "net/http_server.h"

namespace tidemark::api {

using net::PendingReply;
using net::ServerReply;
using net::ServerRequest;

// A request that gets this status, with the cause and the fix as its body.
class Refusal : public StopError {
 public:
  Refusal(unsigned status, std::string_view cause, std::string_view fix)
      : StopError{cause, fix}, status_{status} {}
  [[nodiscard]] unsigned status() const { return status_; }

 private:
  unsigned status_;
};

// The HTTP reply for the exception being handled. Call only inside a catch block.
ServerReply reply_for_error();
PendingReply at_once(ServerReply reply);

// A request's query string. Every method throws UsageError.
class Parameters {
 public:
  // Refuses any parameter that is not in `names`.
  Parameters(const ServerRequest& request, const std::vector<std::string_view>& names);

  [[nodiscard]] std::vector<std::string> all(const std::string& name) const;
  [[nodiscard]] std::optional<std::string> one(const std::string& name) const;
  [[nodiscard]] Duration timeout(Duration otherwise) const;

 private:
  const ServerRequest& request_;
};

inline constexpr std::chrono::minutes kLongestTimeout{5};

}  // namespace tidemark::api
