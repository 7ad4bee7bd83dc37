#include "sinks/webhook/endpoint.h"

#include <fmt/core.h>

#include "core/digest.h"
#include "core/error.h"
#include "core/text.h"
#include "format/describe_row.h"
#include "format/json_text.h"
#include "os/log.h"
#include "sinks/backoff.h"

namespace tidemark::webhook {
namespace {

std::string read_signing_key(const Setting& secret) {
  constexpr std::string_view kLead = "whsec_";
  std::string_view text = trim(secret.string());
  if (text.starts_with(kLead)) text.remove_prefix(kLead.size());
  auto key = decode_base64(text);
  if (!key || key->empty()) {
    secret.reject("is not a signing secret",
                  "write whsec_ and then what `openssl rand -base64 32` prints");
  }
  return std::move(*key);
}

std::string read_header(const Setting& header) {
  const std::string name = ascii_lower(header.key());
  if (name.empty() ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos ||
      !net::is_header_value(header.nonempty_string())) {
    header.reject("is not a header, or holds a control character", "correct it");
  }
  if (name.starts_with("webhook-") || name.starts_with("content-") || name == "transfer-encoding") {
    header.reject("is set by the sink", "remove it");
  }
  if (header.string().find("{row.") != std::string::npos)
    header.reject("names a column, and one request holds many rows",
                  "remove it; the row is in the body");
  return fmt::format("{}: {}", header.key(), header.string());
}

bool is_about_content(long status) { return status == 400 || status == 413 || status == 422; }

}  // namespace

Endpoint::Endpoint(const Setting& url, const Setting& section)
    : sink_name_{section.key()}, target_{read_http_target(url, section, "", "https://HOST/PATH")} {
  if (const auto* s = section.find("secret")) {
    for (const Setting& secret : s->is_list() ? s->list() : Setting::List{*s}) {
      signing_keys_.push_back(read_signing_key(secret));
    }
  }
  if (const auto* s = section.find("headers")) {
    for (const Setting& header : s->members()) {
      if (target_.options.password_command.is_set() && ascii_lower(header.key()) == "authorization")
        header.reject("is given beside password_command", "remove one of the two");
      target_.options.headers.push_back(read_header(header));
    }
  }
  if (const auto* s = section.find("timeout"))
    timeout_ = s->duration(std::chrono::milliseconds{100});
}

std::string Endpoint::name() const {
  const net::Url& url = target_.url;
  return fmt::format("{}://{}/({})", url.scheme, url.host, hex(sha256(url.path)).substr(0, 8));
}

void Endpoint::probe(const std::stop_token& stop) const {
  net::HttpClient::probe(target_.options,
                         {.url = target_.url.base(), .name = name(), .timeout = timeout_}, stop);
}

void Endpoint::try_login(const std::stop_token& stop) const {
  if (target_.url.scheme != "https" && !target_.options.password_command.is_set()) return;
  try {
    probe(stop);
  } catch (const PassingRefusal&) {
    throw;
  } catch (const RetryError& error) {
    log::warning("sink {}: {}", sink_name_, error.what());
  }
}

void Endpoint::connect(const SinkSession& session) {
  http_ = std::make_unique<net::HttpClient>(target_.options);
  session_ = session;
}

// The timestamp is each attempt's own, since receivers refuse an old one.
std::vector<std::string> Endpoint::headers_for(const std::string& id, std::string_view body) const {
  const auto now = wall_clock_now().time_since_epoch() / std::chrono::seconds{1};
  std::vector<std::string> headers{"webhook-id: " + id, fmt::format("webhook-timestamp: {}", now)};
  if (signing_keys_.empty()) return headers;
  const std::string content = fmt::format("{}.{}.{}", id, now, body);
  Buffer signatures;
  for (const std::string& key : signing_keys_) {
    signatures.append(" v1,");
    write_base64(signatures, hmac_sha256(key, content));
  }
  headers.push_back(fmt::format("webhook-signature:{}", signatures.view()));
  return headers;
}

long Endpoint::post(const std::string& id, std::string_view body, const Event* insist_on) {
  for (Backoff backoff{sink_name_, session_};;) {
    net::HttpResponse response;
    try {
      response = http_->send({.url = target_.url.base() + target_.url.query,
                              .name = name(),
                              .body = body,
                              .headers = headers_for(id, body),
                              .timeout = timeout_},
                             session_.stop);
    } catch (const PassingRefusal&) {
      throw;
    } catch (const RetryError& error) {
      backoff.wait(error.what());
      continue;
    }
    const long status = response.status;
    if (status / 100 == 2 || (is_about_content(status) && insist_on == nullptr)) return status;
    std::string said = fmt::format("{} answered {}", name(), status);
    if (status == 401 || status == 403) {
      throw LoginRefused{said,
                         "check the sink's secret, headers and password against what the receiver "
                         "expects"};
    }
    if (status == 410) {
      throw StopError{said + ", which asks for no more messages",
                      "set url to a receiver that wants them, or remove the sink"};
    }
    // Standard Webhooks counts every other status as a failure to retry: a 404 or a redirect to a
    // maintenance page is what many a receiver answers while it is being deployed.
    if (status / 100 == 3) said += ", and redirects are not followed: set url to where it leads";
    if (is_about_content(status)) {
      said += fmt::format(R"( to {}: make the receiver take it, run `tidemark skip --sink {}`, )"
                          R"(or set on_reject = "dead_letter" in the sink)",
                          describe_row(*insist_on), sink_name_);
    }
    backoff.wait(said, response.retry_after, is_about_content(status) ? insist_on : nullptr);
  }
}

}  // namespace tidemark::webhook
