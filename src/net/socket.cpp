#include "net/socket.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "core/error.h"
#include "core/units.h"
#include "net/url.h"
#include "os/wait.h"

namespace tidemark::net {
namespace {

constexpr int kStopCheckMilliseconds = 100;

void forget_errors() {
  ERR_clear_error();
  errno = 0;
}

std::string last_error() {
  const unsigned long code = ERR_peek_error();
  if (code != 0 && !ERR_SYSTEM_ERROR(code) && ERR_reason_error_string(code) != nullptr) {
    return ERR_reason_error_string(code);
  }
  const int number = code != 0 ? ERR_GET_REASON(code) : errno;
  return number == 0 ? "the server closed it" : std::generic_category().message(number);
}

}  // namespace

void Socket::Free::operator()(bio_st* bio) const { BIO_free_all(bio); }
void Socket::Free::operator()(ssl_ctx_st* context) const { SSL_CTX_free(context); }

Socket::Socket(SocketOptions options, std::stop_token stop)
    : options_{std::move(options)},
      stop_{std::move(stop)},
      bio_{BIO_new_connect(options_.host.c_str())} {
  if (!bio_) throw std::bad_alloc{};
  BIO_set_conn_mode(bio_.get(), BIO_SOCK_NONBLOCK | BIO_SOCK_NODELAY | BIO_SOCK_KEEPALIVE);
  const auto complete_handshake = [this] {
    const Instant since = Clock::now();
    for (forget_errors(); BIO_do_handshake(bio_.get()) <= 0; forget_errors()) wait_or_fail(since);
  };
  complete_handshake();
  if (!options_.tls) return;
  add_tls();
  complete_handshake();
}

void Socket::add_tls() {
  context_.reset(SSL_CTX_new(TLS_client_method()));
  if (!context_) throw std::bad_alloc{};
  SSL_CTX* const context = context_.get();
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  // Otherwise OpenSSL would ask the terminal for an encrypted key's passphrase, and wait.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  const std::string& key_file = options_.key_file.empty() ? options_.cert_file : options_.key_file;
  const bool trusts =
      (options_.ca_file.empty() ? SSL_CTX_set_default_verify_paths(context)
                                : SSL_CTX_load_verify_file(context, options_.ca_file.c_str())) == 1;
  if (!trusts ||
      (!options_.cert_file.empty() &&
       (SSL_CTX_use_certificate_chain_file(context, options_.cert_file.c_str()) != 1 ||
        SSL_CTX_use_PrivateKey_file(context, key_file.c_str(), SSL_FILETYPE_PEM) != 1))) {
    throw PassingRefusal{
        fmt::format("cannot read a certificate or key: {}", last_error()),
        "set ca_file, cert_file and key_file to readable PEM files, without a passphrase"};
  }
  BIO* const layer = BIO_new_ssl(context, 1);
  if (layer == nullptr) throw std::bad_alloc{};
  bio_.reset(BIO_push(layer, bio_.release()));
  SSL* session = nullptr;
  BIO_get_ssl(layer, &session);
  std::string name = without_brackets(options_.host.substr(0, options_.host.rfind(':')));
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), name.c_str()) != 1) {
    SSL_set1_host(session, name.c_str());
    SSL_ctrl(session, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data());
  }
}

void Socket::write(std::string_view bytes) {
  for (Instant since = Clock::now(); !bytes.empty();) {
    forget_errors();
    const int count = BIO_write(bio_.get(), bytes.data(),
                                static_cast<int>(std::min<std::size_t>(bytes.size(), kMiB)));
    if (count <= 0) {
      wait_or_fail(since);
      continue;
    }
    bytes.remove_prefix(count);
    since = Clock::now();
  }
}

std::size_t Socket::write_some(std::string_view bytes) {
  forget_errors();
  const int count = BIO_write(bio_.get(), bytes.data(),
                              static_cast<int>(std::min<std::size_t>(bytes.size(), kMiB)));
  if (count <= 0 && !BIO_should_retry(bio_.get())) fail();
  return std::max(count, 0);
}

void Socket::wait(Duration longest, bool for_room) const {
  wait_for_descriptor(
      static_cast<int>(BIO_get_fd(bio_.get(), nullptr)), for_room ? POLLIN | POLLOUT : POLLIN,
      std::min<Duration>(longest, std::chrono::milliseconds{kStopCheckMilliseconds}));
  if (stop_.stop_requested()) throw Cancelled{};
}

std::size_t Socket::read(std::span<char> into, bool wait) {
  for (const Instant since = Clock::now();; wait_or_fail(since)) {
    forget_errors();
    const int count = BIO_read(bio_.get(), into.data(), static_cast<int>(into.size()));
    if (count > 0) return count;
    if (!wait && BIO_should_retry(bio_.get())) return 0;
  }
}

void Socket::wait_or_fail(Instant since) {
  if (!BIO_should_retry(bio_.get())) fail();
  pollfd watched{.fd = static_cast<int>(BIO_get_fd(bio_.get(), nullptr)),
                 .events = static_cast<short>(BIO_should_read(bio_.get()) ? POLLIN : POLLOUT)};
  // Asked too early, the library would take a connection in progress for an open one.
  while (::poll(&watched, 1, kStopCheckMilliseconds) <= 0) {
    if (stop_.stop_requested()) throw Cancelled{};
    if (Clock::now() - since > options_.timeout) {
      throw RetryError{
          fmt::format("no answer from {} in {}", options_.host, duration_text(options_.timeout))};
    }
  }
}

// A certificate can be wrong for a moment while it is being renewed.
void Socket::fail() const {
  const std::string reason = last_error();
  const std::string cause = fmt::format("the connection to {} failed: {}", options_.host, reason);
  if (reason.find("certificate") != std::string::npos ||
      reason.find("unknown ca") != std::string::npos) {
    throw PassingRefusal{
        cause,
        "set ca_file to the certificate that signed the server's, use a name that is "
        "in it, and set cert_file if the server asks for one"};
  }
  throw RetryError{cause};
}

}  // namespace tidemark::net
