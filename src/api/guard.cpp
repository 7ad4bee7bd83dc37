#include "api/guard.h"

#include "core/digest.h"
#include "core/text.h"

namespace tidemark::api {
namespace {

std::string header_of(const ServerRequest& request, const std::string& name) {
  const auto found = request.headers.find(name);
  return found == request.headers.end() ? "" : found->second;
}

}  // namespace

void refuse_other_sites(const ApiConfig& config, const ServerRequest& request) {
  const std::string host = ascii_lower(header_of(request, "host"));
  const auto address = net::ListenAddress::parse(host);
  if (config.token.empty() && !net::is_loopback(address ? address->host : host)) {
    throw Refusal{403, "the Host header names another machine",
                  "ask for localhost, or set token under [api]"};
  }
  const std::string origin = ascii_lower(header_of(request, "origin"));
  const std::string site = header_of(request, "sec-fetch-site");
  const bool follows_a_link =
      request.path == "/" && header_of(request, "sec-fetch-mode") == "navigate";
  if ((!origin.empty() && origin != "http://" + host && origin != "https://" + host) ||
      (!site.empty() && site != "same-origin" && site != "none" && !follows_a_link)) {
    throw Refusal{403, "the request comes from another site's page", "call the API from a server"};
  }
}

void require_token(const ApiConfig& config, const ServerRequest& request) {
  if (config.token.empty()) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string given = header_of(request, "authorization");
  // Digests are compared, so that the time it takes says nothing of the token.
  if (ascii_lower(given).starts_with(kScheme) &&
      sha256(trim(given.substr(kScheme.size()))) == sha256(config.token))
    return;
  throw Refusal{401, "the token is missing or wrong",
                "send the header Authorization: Bearer TOKEN"};
}

void require_token_for_change(const ApiConfig& config, const ServerRequest& request) {
  if (config.token.empty()) {
    throw Refusal{403, "over TCP this needs a token, and none is set",
                  "set TIDEMARK_API_TOKEN or token under [api], or use the command"};
  }
  require_token(config, request);
}

}  // namespace tidemark::api
