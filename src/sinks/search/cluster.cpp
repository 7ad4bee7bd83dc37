#include "sinks/search/cluster.h"

#include <fmt/core.h>

#include "core/error.h"
#include "format/json_members.h"
#include "sinks/backoff.h"

namespace tidemark::search {

const Json& member(const Json& object, std::initializer_list<const char*> path) {
  static const Json nothing;
  const Json* found = &object;
  for (const char* const name : path) {
    const auto next = found->find(name);
    if (next == found->end()) return nothing;
    found = &*next;
  }
  return *found;
}

std::string error_text(const Json& holder) {
  constexpr std::size_t kLongest = 500;
  std::string text;
  for (const Json* error = &member(holder, {"error"}); error->is_object();
       error = &member(*error, {"caused_by"})) {
    for (const char* const part : {"type", "reason"}) {
      const Json& words = member(*error, {part});
      if (words.is_string()) text += ": " + words.get<std::string>().substr(0, kLongest);
    }
  }
  return text;
}

void throw_error(long status, const Json& holder, std::string_view job) {
  const std::string cause =
      fmt::format("cannot {}: the server answered {}{}", job, status, error_text(holder));
  const Json& type = member(holder, {"error", "type"});
  if (is_worth_retrying(status) || type == "index_not_found_exception" ||
      type == "index_closed_exception" || type == "resource_already_exists_exception" ||
      type == "search_context_missing_exception") {
    throw RetryError{cause};
  }
  if (status == 401)
    throw LoginRefused{cause, "correct the sink's user and password, api_key or password_command"};
  if (status == 403)
    throw StopError{cause, "lift the block on that index, or grant what docs/search.md lists"};
  throw StopError{cause, "check the sink's url, index_settings and the index's mappings"};
}

Cluster::Cluster(const HttpTarget& target, Duration timeout, std::stop_token stop)
    : base_{target.url.base()}, timeout_{timeout}, stop_{std::move(stop)}, http_{target.options} {}

Answer Cluster::send(const char* method, const std::string& path,
                     std::optional<std::string_view> body, std::string_view content_type) {
  const net::HttpResponse response = http_.send({.url = base_ + path,
                                                 .body = body,
                                                 .content_type = content_type,
                                                 .method = method,
                                                 .timeout = timeout_},
                                                stop_);
  Json parsed = Json::parse(response.body, nullptr, false);
  if (parsed.is_discarded()) parsed = nullptr;
  return {response.status, std::move(parsed), response.retry_after};
}

std::string Cluster::call_raw(const std::string& path, const Json& body) {
  const std::string text = body.dump();
  net::HttpResponse response =
      http_.send({.url = base_ + path, .body = text, .timeout = timeout_}, stop_);
  if (response.status == 200 && is_json(response.body)) return std::move(response.body);
  throw_error(response.status, Json::parse(response.body, nullptr, false), "read documents");
}

Json Cluster::call(const char* method, const std::string& path, const Json& body) {
  Answer answer = body.is_null() ? send(method, path) : send(method, path, body.dump());
  if (!answer.ok() || !answer.body.is_object()) {
    throw_error(answer.status, answer.body,
                fmt::format("{} {}", method, path.substr(0, path.find('?'))));
  }
  return std::move(answer.body);
}

}  // namespace tidemark::search
