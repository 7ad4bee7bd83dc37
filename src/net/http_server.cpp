#include "net/http_server.h"

#include <microhttpd.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <unordered_map>

#include "core/error.h"
#include "net/http_exchange.h"
#include "os/wait.h"

namespace tidemark::net {
using namespace std::chrono_literals;

constexpr Duration kTick = 20ms;
// In the syntax of GnuTLS, whose default still allows TLS 1.0.
constexpr const char* kTlsVersions = "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2";

class HttpServer::Loop {
 public:
  Loop(Descriptor listener, ServerCertificate certificate, Handler handler)
      : certificate_{std::move(certificate)}, handler_{std::move(handler)} {
    start(listener.release());
    thread_ = std::jthread{[this](const std::stop_token& stop) { run(stop); }};
  }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop() {
    thread_ = {};
    MHD_stop_daemon(daemon_);
  }

  void wake() const {
    if (wants_news_.exchange(false)) wakeup_.notify();
  }

 private:
  void start(int listener) {
    const bool has_tls = !certificate_.chain.empty();
    const unsigned flags =
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (has_tls ? MHD_USE_TLS : MHD_NO_FLAG);
    // The library keeps half of a connection's memory for the reply.
    daemon_ = MHD_start_daemon(
        flags, 0, nullptr, nullptr, on_request, this, MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, kMostConnections, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        2 * kLargestRequestHead, MHD_OPTION_CONNECTION_TIMEOUT,
        static_cast<unsigned>(kClientPatience.count()), MHD_OPTION_NOTIFY_CONNECTION, on_connection,
        this, MHD_OPTION_NOTIFY_COMPLETED, on_completed, this,
        has_tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, certificate_.chain.c_str(),
        MHD_OPTION_HTTPS_MEM_KEY, certificate_.key.c_str(), MHD_OPTION_HTTPS_PRIORITIES,
        kTlsVersions, MHD_OPTION_END);
    if (daemon_ != nullptr) return;
    throw StopError{
        "cannot start the HTTP server",
        has_tls ? "set cert_file and key_file under [api] to a certificate and its key, in PEM"
                : "raise the limit on open files"};
  }

  void run(const std::stop_token& stop) {
    const std::stop_callback wake_on_stop{stop, [this] { wakeup_.notify(); }};
    const int events = MHD_get_daemon_info(daemon_, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    while (!stop.stop_requested()) {
      ask_waiting();
      drop_idle_clients();
      MHD_run(daemon_);
      wakeup_.wait(time_to_rest(), events);
    }
    // libmicrohttpd cannot stop while a connection is suspended.
    closing_ = true;
    for (auto& [connection, client] : clients_) {
      if (!client.exchange.suspended) {
        client.exchange.ended = true;
        continue;
      }
      client.exchange.poll();
      client.exchange.abandon();
      client.resume();
    }
    MHD_run(daemon_);
  }

  // Polls the suspended requests. However many there are, that takes a fiftieth of the time, or
  // happens once a tick.
  void ask_waiting() {
    const Instant before = Clock::now();
    if (before < next_round_ || (wants_news_ && before < next_round_ + kTick)) return;
    wants_news_ = true;
    for (auto& [connection, client] : clients_) {
      if (client.exchange.suspended && client.exchange.poll()) client.resume();
    }
    const Instant after = Clock::now();
    next_round_ = after + std::min(kTick, 49 * (after - before));
  }

  // The library notices neither a waiting client that has left, nor one that sends a byte now and
  // then.
  void drop_idle_clients() {
    const Instant now = Clock::now();
    if (now < next_sweep_) return;
    next_sweep_ = now + 1s;
    for (auto& [connection, client] : clients_) {
      if (client.exchange.suspended && wait_for_descriptor(client.socket(), POLLRDHUP, {}) != 0) {
        client.exchange.abandon();
        client.resume();
      } else if (now - client.expected_since.value_or(now) > kClientPatience) {
        ::shutdown(client.socket(), SHUT_RDWR);
      }
    }
  }

  Duration time_to_rest() {
    Duration rest = 1s;
    if (std::ranges::any_of(clients_,
                            [](const auto& entry) { return entry.second.exchange.suspended; })) {
      rest = next_round_ + (wants_news_ ? kTick : Duration{}) - Clock::now();
    }
    MHD_UNSIGNED_LONG_LONG due = 0;
    if (MHD_get_timeout(daemon_, &due) == MHD_YES)
      rest = std::min<Duration>(rest, std::chrono::milliseconds{due});
    return rest;
  }

  static void on_connection(void* context, MHD_Connection* connection, void** /*own*/,
                            MHD_ConnectionNotificationCode code) {
    auto& clients = static_cast<Loop*>(context)->clients_;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
      clients[connection] = {connection, Clock::now()};
    } else {
      clients.erase(connection);
    }
  }

  static void on_completed(void* context, MHD_Connection* connection, void** /*own*/,
                           MHD_RequestTerminationCode /*how*/) {
    static_cast<Loop*>(context)->clients_[connection] = {connection, Clock::now()};
  }

  // Called for the head, for each piece of the body, at the end, and after each suspension.
  static MHD_Result on_request(void* context, MHD_Connection* connection, const char* path,
                               const char* method, const char* /*version*/, const char* piece,
                               std::size_t* piece_size, void** seen) {
    auto& loop = *static_cast<Loop*>(context);
    Client& client = loop.clients_[connection];
    ServerRequest& request = client.exchange.request;
    if (std::exchange(*seen, &client) == nullptr) {
      return read_head(client, method, path);
    }
    if (*piece_size == 0) return loop.answer(client);
    request.body.append(piece, std::exchange(*piece_size, 0));
    return request.body.size() <= kLargestRequestBody ? MHD_YES : MHD_NO;
  }

  MHD_Result answer(Client& client) {
    Exchange& exchange = client.exchange;
    client.expected_since.reset();
    if (!exchange.pending) exchange.pending = handler_(std::exchange(exchange.request, {}));
    if (!exchange.reply) exchange.poll();
    if (closing_) exchange.abandon();
    if (exchange.reply) return send_reply(client, *exchange.reply);
    client.suspend();
    return MHD_YES;
  }

  ServerCertificate certificate_;
  Handler handler_;
  MHD_Daemon* daemon_ = nullptr;
  std::unordered_map<MHD_Connection*, Client> clients_;
  Wakeup wakeup_;
  // False from a wake() until the next poll of the suspended requests, so that further calls cost
  // nothing.
  mutable std::atomic<bool> wants_news_ = false;
  Instant next_round_;
  Instant next_sweep_;
  bool closing_ = false;
  std::jthread thread_;
};

HttpServer::HttpServer(Descriptor listener, ServerCertificate certificate, Handler handler)
    : loop_{std::make_unique<Loop>(std::move(listener), std::move(certificate),
                                   std::move(handler))} {}

HttpServer::~HttpServer() = default;

void HttpServer::wake() const { loop_->wake(); }

}  // namespace tidemark::net
