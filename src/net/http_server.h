#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "core/time.h"
#include "core/units.h"
#include "os/descriptor.h"

namespace tidemark::net {

inline constexpr std::size_t kLargestRequestHead = 16 * kKiB;
inline constexpr std::size_t kLargestRequestBody = 64 * kKiB;
inline constexpr unsigned kMostConnections = 2048;
// How long a client may take to send a whole request, or to take any more of a reply.
inline constexpr std::chrono::seconds kClientPatience{10};

struct ServerRequest {
  std::string method;
  // These two are decoded, and may hold any bytes.
  std::string path;
  std::multimap<std::string, std::string> query;
  // By lower-case name.
  std::map<std::string, std::string> headers;
  std::string body;
};

struct ServerReply {
  unsigned status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::map<std::string, std::string> headers;
  // Set for a streamed reply. Returns the next piece, an empty one if there is none yet, or nothing
  // at the end. Called only when the client has taken the last piece.
  std::function<std::optional<std::string>()> more;
};

// Polled on the server's thread until it returns the reply.
using PendingReply = std::function<std::optional<ServerReply>()>;

// The server's certificate chain and key, in PEM. Both are empty for plain HTTP.
struct ServerCertificate {
  std::string chain;
  std::string key;
};

// Serves one listening socket from one thread. A request that must wait is set aside and asked
// again, so it costs no thread. Handlers must neither block nor throw.
class HttpServer {
 public:
  using Handler = std::function<PendingReply(const ServerRequest&)>;

  // Throws StopError.
  HttpServer(Descriptor listener, ServerCertificate certificate, Handler handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  // Has the waiting requests asked now, and not only at the next tick. Cheap, from any thread.
  void wake() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace tidemark::net
