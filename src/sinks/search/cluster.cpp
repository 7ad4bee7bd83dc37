#include "sinks/search/cluster.h"

#include <fmt/core.h>

#include "core/error.h"
#include "format/json_members.h"
#include "sinks/backoff.h"

namespace tidemark::search {
namespace {

// Null if it is not JSON.
Json parse_answer(std::string text) {
  Json parsed = Json::parse(text, nullptr, false);
  if (!parsed.is_discarded()) return parsed;
  // An error may quote half a surrogate pair from a document, which the library refuses.
  for (const std::string_view lead : {"\\ud", "\\uD"}) {
    for (auto at = text.find(lead); at != std::string::npos; at = text.find(lead, at))
      text[at + 2] = 'f';
  }
  parsed = Json::parse(text, nullptr, false);
  return parsed.is_discarded() ? nullptr : parsed;
}

}  // namespace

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

// Managed services set blocks when a disk or a heap fills, and during upgrades, and lift them
// themselves. The server's own 404 and 409 are about indexes, shards and scrolls that come and go.
bool is_passing(long status, const Json& holder) {
  const Json& type = member(holder, {"error", "type"});
  return is_worth_retrying(status) || type == "cluster_block_exception" ||
         type == "index_create_block_exception" || type == "index_closed_exception" ||
         type == "resource_already_exists_exception" || type == "task_cancelled_exception" ||
         type == "snapshot_in_progress_exception" ||
         (type.is_string() && (status == 404 || status == 409));
}

void throw_error(long status, const Json& holder, std::string_view job) {
  const std::string cause =
      fmt::format("cannot {}: the server answered {}{}", job, status, error_text(holder));
  // The next session reads the mapping that another writer has just given the field.
  const bool lost_race = cause.find("cannot be changed from type") != std::string::npos ||
                         cause.find("can't merge a non object mapping") != std::string::npos;
  if (is_passing(status, holder) || lost_race) throw RetryError{cause};
  const Json& type = member(holder, {"error", "type"});
  // Roles are missing for a moment while the security index or its configuration is reloaded.
  if (status == 403 && type == "security_exception") throw PassingRefusal{cause, kPrivilegesFix};
  if (status == 401 || status == 403) {
    throw LoginRefused{cause, "correct the sink's user and password, api_key or password_command"};
  }
  // Not the server's answer but a proxy's. As with a password, that is a mistake at the first
  // start, and later most likely a deployment under way.
  if (!type.is_string()) throw PassingRefusal{cause, "set the sink's url to the server's REST API"};
  throw StopError{cause,
                  "correct what the server names, in the index or in the sink's index_settings"};
}

Cluster::Cluster(const HttpTarget& target, Duration timeout, std::stop_token stop)
    : base_{target.url.base()}, timeout_{timeout}, stop_{std::move(stop)}, http_{target.options} {}

Answer Cluster::send(const char* method, const std::string& path,
                     std::optional<std::string_view> body, std::string_view content_type) {
  // Errors quote the values that they are about.
  const net::HttpResponse response =
      http_.send({.url = base_ + path,
                  .body = body,
                  .content_type = content_type,
                  .method = method,
                  .timeout = timeout_,
                  .largest_reply = net::kLargestReply + (4 * body.value_or("").size())},
                 stop_);
  return {response.status, parse_answer(response.body), response.retry_after};
}

std::string Cluster::call_raw(const std::string& path, const Json& body,
                              std::size_t largest_reply) {
  const std::string text = body.dump();
  net::HttpResponse response = http_.send(
      {.url = base_ + path, .body = text, .timeout = timeout_, .largest_reply = largest_reply},
      stop_);
  if (response.status == 200 && is_json(response.body)) return std::move(response.body);
  throw_error(response.status, parse_answer(response.body), "read documents");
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
