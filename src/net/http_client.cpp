#include "net/http_client.h"

#include <curl/curl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <exception>
#include <mutex>
#include <utility>

#include "core/error.h"
#include "core/units.h"
#include "os/wait.h"

namespace tidemark::net {
namespace {

constexpr int kPollMilliseconds = 100;
constexpr long kConnectTimeoutSeconds = 10;

struct Transfer {
  CURL* easy;
  const HttpRequest& request;
  HttpResponse response;
  // An exception from take(), kept here because it must not unwind through libcurl.
  std::exception_ptr failure;

  void take(std::string_view piece) {
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &response.status);
    if (request.on_body && response.status == 200) {
      request.on_body(piece);
    } else if (response.body.size() + piece.size() <= request.largest_reply) {
      response.body += piece;
    } else {
      throw ReplyTooLarge{
          fmt::format("a reply is larger than {}", size_text(request.largest_reply))};
    }
  }
};

std::size_t receive(const char* data, std::size_t /*one*/, std::size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    transfer.take({data, size});
    return size;
  } catch (...) {
    transfer.failure = std::current_exception();
    return 0;
  }
}

curl_off_t bytes_moved(CURL* easy) {
  curl_off_t sent = 0;
  curl_off_t received = 0;
  curl_easy_getinfo(easy, CURLINFO_SIZE_UPLOAD_T, &sent);
  curl_easy_getinfo(easy, CURLINFO_SIZE_DOWNLOAD_T, &received);
  return sent + received;
}

std::string name_of(const HttpRequest& request) {
  return request.name.empty() ? request.url.substr(0, request.url.find('?')) : request.name;
}

// Whether the server sent a TLS alert about our certificate, or about the lack of one.
bool is_certificate_alert(std::string_view detail) {
  const std::string_view alert = detail.substr(std::min(detail.find(" alert "), detail.size()));
  return alert.find("certificate") != std::string_view::npos ||
         alert.starts_with(" alert unknown ca");
}

[[noreturn]] void throw_transfer_error(const HttpRequest& request, CURLcode code,
                                       const char* detail) {
  const std::string cause = fmt::format("request to {} failed: {}", name_of(request),
                                        *detail != '\0' ? detail : curl_easy_strerror(code));
  // These three pass by themselves while a certificate is being renewed.
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    throw PassingRefusal{cause, "set ca_file to the certificate that signed the server's"};
  }
  if (code == CURLE_SSL_CERTPROBLEM) {
    throw LoginRefused{cause,
                       "set cert_file and key_file to a certificate and its key, in PEM, readable "
                       "and without a passphrase"};
  }
  if (is_certificate_alert(detail)) {
    throw LoginRefused{cause,
                       "set cert_file and key_file to a client certificate that the server trusts"};
  }
  if (code == CURLE_URL_MALFORMAT) throw StopError{cause, "correct the sink's url"};
  throw RetryError{cause};
}

// Keeps a request in the multi handle for as long as it lives. Leaving early closes the connection.
class Attachment {
 public:
  Attachment(CURLM* multi, CURL* easy) : multi_{multi}, easy_{easy} {
    curl_multi_add_handle(multi, easy);
  }
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment() { curl_multi_remove_handle(multi_, easy_); }

  // Throws if nothing moves for the request's timeout.
  [[nodiscard]] CURLcode finish(const HttpRequest& request, const std::stop_token& stop) const {
    Instant last_movement = Clock::now();
    curl_off_t moved = 0;
    std::optional<CURLcode> result;
    while (!(result = perform())) {
      if (stop.stop_requested()) throw Cancelled{};
      if (const curl_off_t total = bytes_moved(easy_); std::exchange(moved, total) != total) {
        last_movement = Clock::now();
      }
      if (Clock::now() - last_movement > request.timeout) {
        throw RetryError{fmt::format("no answer from {} in {}", name_of(request),
                                     duration_text(request.timeout))};
      }
      if (request.on_wait) request.on_wait();
      curl_multi_poll(multi_, nullptr, 0, kPollMilliseconds, nullptr);
    }
    return *result;
  }

 private:
  // Advances the transfer. Returns its result once it has ended.
  [[nodiscard]] std::optional<CURLcode> perform() const {
    int count = 0;
    if (curl_multi_perform(multi_, &count) != CURLM_OK) return CURLE_FAILED_INIT;
    const CURLMsg* const done = curl_multi_info_read(multi_, &count);
    return done == nullptr ? std::nullopt : std::optional{done->data.result};
  }

  CURLM* multi_;
  CURL* easy_;
};

}  // namespace

struct HttpClient::Handles {
  // The password command's output serves the connection that it was fetched for, and no other.
  enum class Secret : std::uint8_t { Missing, Fresh, InUse };

  HttpOptions options;
  Secret secret = Secret::Missing;
  std::string token_header;
  std::array<char, CURL_ERROR_SIZE> error{};
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers{nullptr, curl_slist_free_all};
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi{curl_multi_init(),
                                                              curl_multi_cleanup};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy{curl_easy_init(), curl_easy_cleanup};

  // Only the library knows when it needs a new connection. It is denied one while the secret is
  // old, and the request is then made again.
  static curl_socket_t open_socket(void* context, curlsocktype /*purpose*/, curl_sockaddr* to) {
    Secret& secret = static_cast<Handles*>(context)->secret;
    if (secret == Secret::Fresh) return ::socket(to->family, to->socktype, to->protocol);
    secret = Secret::Missing;
    return CURL_SOCKET_BAD;
  }

  void fetch_secret(const std::stop_token& stop) {
    const std::string output = options.password_command.run(stop);
    if (options.user.empty()) {
      token_header = options.token_lead + output;
    } else {
      curl_easy_setopt(easy.get(), CURLOPT_PASSWORD, output.c_str());
    }
    secret = Secret::Fresh;
  }

  void set_headers(const HttpRequest& request) {
    headers.reset();
    const auto add = [this](const std::string& line) {
      headers.reset(curl_slist_append(headers.release(), line.c_str()));
      if (!headers) throw std::bad_alloc{};
    };
    // The empty Expect saves a round trip before each large body.
    add("Expect:");
    add(fmt::format("Content-Type: {}", request.content_type));
    if (!token_header.empty()) add(token_header);
    std::ranges::for_each(options.headers, add);
    std::ranges::for_each(request.headers, add);
    curl_easy_setopt(easy.get(), CURLOPT_HTTPHEADER, headers.get());
  }

  HttpResponse exchange(const HttpRequest& request, const std::stop_token& stop) {
    CURL* const handle = easy.get();
    Transfer transfer{handle, request};
    curl_easy_setopt(handle, CURLOPT_URL, request.url.c_str());
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request.method);
    set_headers(request);
    if (request.body) {
      // Given no body at all, the library would read one from stdin.
      const char* const bytes = request.body->empty() ? "" : request.body->data();
      curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE,
                       static_cast<curl_off_t>(request.body->size()));
      curl_easy_setopt(handle, CURLOPT_POSTFIELDS, bytes);
    } else {
      curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);
    }

    const Attachment attachment{multi.get(), handle};
    const CURLcode result = attachment.finish(request, stop);
    if (transfer.failure) std::rethrow_exception(transfer.failure);
    if (result != CURLE_OK) throw_transfer_error(request, result, error.data());
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &transfer.response.status);
    curl_off_t wait = 0;
    curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &wait);
    constexpr curl_off_t kDay = 86'400;
    if (wait > 0) transfer.response.retry_after = std::chrono::seconds{std::min(wait, kDay)};
    return std::move(transfer.response);
  }
};

HttpClient::HttpClient(HttpOptions options) {
  static std::once_flag initialised;
  std::call_once(initialised, [] { curl_global_init(CURL_GLOBAL_DEFAULT); });
  handles_ = std::make_unique<Handles>();
  CURL* const easy = handles_->easy.get();
  if (easy == nullptr || !handles_->multi) throw std::bad_alloc{};

  if (!options.user.empty()) {
    curl_easy_setopt(easy, CURLOPT_USERNAME, options.user.c_str());
    curl_easy_setopt(easy, CURLOPT_PASSWORD, options.password.c_str());
  }
  if (options.password_command.is_set()) {
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, Handles::open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, handles_.get());
  }
  curl_easy_setopt(easy, CURLOPT_USERAGENT, "tidemark");
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, kConnectTimeoutSeconds);
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, handles_->error.data());
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(easy, CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
  curl_easy_setopt(easy, CURLOPT_PROXY_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
  if (!options.unix_socket.empty()) {
    curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, options.unix_socket.c_str());
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
  }
  if (!options.ca_file.empty()) {
    curl_easy_setopt(easy, CURLOPT_CAINFO, options.ca_file.c_str());
    curl_easy_setopt(easy, CURLOPT_CAPATH, nullptr);
  }
  if (!options.cert_file.empty()) {
    curl_easy_setopt(easy, CURLOPT_SSLCERT, options.cert_file.c_str());
    // Without a passphrase, OpenSSL would ask the terminal for one.
    curl_easy_setopt(easy, CURLOPT_KEYPASSWD, "");
    // A resumed session would keep the identity of a certificate that has since been renewed.
    curl_easy_setopt(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
  }
  if (!options.key_file.empty()) curl_easy_setopt(easy, CURLOPT_SSLKEY, options.key_file.c_str());
  handles_->options = std::move(options);
}

HttpClient::~HttpClient() = default;

HttpResponse HttpClient::send(const HttpRequest& request, const std::stop_token& stop) {
  using Secret = Handles::Secret;
  if (!handles_->options.password_command.is_set()) return handles_->exchange(request, stop);
  Secret& secret = handles_->secret;
  if (secret == Secret::InUse) {
    try {
      HttpResponse response = handles_->exchange(request, stop);
      if (response.status != 401) return response;
    } catch (const RetryError&) {
      if (secret == Secret::InUse) throw;
    }
  }
  handles_->fetch_secret(stop);
  HttpResponse response = handles_->exchange(request, stop);
  secret = response.status == 401 ? Secret::Missing : Secret::InUse;
  return response;
}

void HttpClient::probe(HttpOptions options, const HttpRequest& request,
                       const std::stop_token& stop) {
  const HttpClient client{std::move(options)};
  Handles& handles = *client.handles_;
  CURL* const easy = handles.easy.get();
  if (handles.options.password_command.is_set()) handles.fetch_secret(stop);
  curl_easy_setopt(easy, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L);
  curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  const Attachment attachment{handles.multi.get(), easy};
  if (const CURLcode result = attachment.finish(request, stop); result != CURLE_OK)
    throw_transfer_error(request, result, handles.error.data());
  if (!request.url.starts_with("https:")) return;

  // In TLS 1.3 a server refuses a client's certificate only after the client's handshake is over.
  curl_socket_t socket = CURL_SOCKET_BAD;
  curl_easy_getinfo(easy, CURLINFO_ACTIVESOCKET, &socket);
  wait_for_descriptor(socket, POLLIN, std::chrono::seconds{1});
  char byte = 0;
  std::size_t count = 0;
  if (const CURLcode result = curl_easy_recv(easy, &byte, 1, &count);
      is_certificate_alert(handles.error.data()))
    throw_transfer_error(request, result, handles.error.data());
}

bool is_header_value(std::string_view text) {
  return std::ranges::none_of(text, [](unsigned char c) { return c < ' ' || c == 0x7F; });
}

}  // namespace tidemark::net
