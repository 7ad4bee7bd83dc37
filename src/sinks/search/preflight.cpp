#include "sinks/search/preflight.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "core/error.h"
#include "core/text.h"

namespace tidemark::search {
namespace {

void throw_if_denied(long status, const Json& holder, std::string_view job) {
  if (status == 403 && member(holder, {"error", "type"}) == "security_exception")
    throw_error(status, holder, job);
}

// OpenSearch authorises a request before it finds a mapping invalid or a sequence number wrong.
void try_privileges(Cluster& cluster, const std::string& index, bool must_create) {
  const std::string path = '/' + percent_encode(index);
  const auto attempt = [&](const char* method, const std::string& target, const Json& body) {
    const Answer answer = cluster.send(method, target, body.dump());
    throw_if_denied(answer.status, answer.body, fmt::format("{} {}", method, target));
  };
  const Json invalid{{"properties", {{"tidemark_check", {{"type", "no_such_type"}}}}}};
  if (must_create) attempt("PUT", path, {{"mappings", invalid}});
  attempt("POST", path + "/_search", {{"size", 0}, {"track_total_hits", false}});
  attempt("PUT", path + "/_mapping", invalid);

  const Json never{{"_index", index},
                   {"_id", "tidemark_check"},
                   {"if_seq_no", INT64_MAX},
                   {"if_primary_term", INT64_MAX}};
  std::string actions = Json{{"delete", never}}.dump() + '\n';
  // Unlike a delete, this would create a missing index.
  if (!must_create) actions += Json{{"index", never}}.dump() + "\n{}\n";
  const Answer answer =
      cluster.send("POST", "/_bulk?pipeline=_none", actions, "application/x-ndjson");
  throw_if_denied(answer.status, answer.body, "write documents");
  for (const Json& item : member(answer.body, {"items"})) {
    for (const Json& result : item) {
      if (member(result, {"status"}) == 403)
        throw_if_denied(403, result, "write to index " + index);
    }
  }
}

}  // namespace

Json read_templates(Cluster& cluster) {
  const Answer answer = cluster.send(
      "GET", "/_index_template?filter_path=*.name,*.*.index_patterns,*.*.priority,*.*.data_stream");
  return answer.ok() ? member(answer.body, {"index_templates"}) : Json{};
}

std::string data_stream_template(const Json& templates, const std::string& index) {
  std::string found;
  std::int64_t highest = -1;
  for (const Json& named : templates) {
    const Json& content = member(named, {"index_template"});
    const bool matches =
        std::ranges::any_of(member(content, {"index_patterns"}), [&](const Json& pattern) {
          return ::fnmatch(pattern.get<std::string>().c_str(), index.c_str(), 0) == 0;
        });
    if (!matches || content.value("priority", std::int64_t{0}) <= highest) continue;
    highest = content.value("priority", std::int64_t{0});
    found = content.contains("data_stream") ? named.value("name", "") : "";
  }
  return found;
}

Json preview_index(Cluster& cluster, const std::string& index, const Json& settings) {
  if (!settings.empty()) {
    // Simulating a template has the server validate its settings. No other shares its priority.
    const Json trial{{"index_patterns", {index}},
                     {"priority", INT32_MAX - 1},
                     {"template", {{"settings", settings}}}};
    const Answer answer = cluster.send("POST", "/_index_template/_simulate", trial.dump());
    if (answer.status == 400 && answer.body.contains("error")) {
      throw StopError{fmt::format("cannot create index {}{}", index, error_text(answer.body)),
                      "correct the sink's index_settings"};
    }
  }
  const Answer answer =
      cluster.send("POST", "/_index_template/_simulate_index/" + percent_encode(index));
  return answer.ok() ? member(answer.body, {"template"}) : Json{};
}

void require_privileges(Cluster& cluster, const std::string& index, bool must_create) {
  Json actions{"indices:admin/get",        "indices:admin/mapping/put", "indices:admin/refresh",
               "indices:data/read/search", "indices:data/write/bulk",   "indices:data/write/index",
               "indices:data/write/delete"};
  if (must_create) actions.push_back("indices:admin/create");
  const Json question{{"index", {{{"names", {index}}, {"privileges", actions}}}}};
  const Answer answer = cluster.send("POST", "/_security/user/_has_privileges", question.dump());
  if (!answer.ok()) {
    try_privileges(cluster, index, must_create);
    return;
  }
  std::vector<std::string> lacking;
  for (const auto& action : member(answer.body, {"index", index.c_str()}).items()) {
    if (action.value() == false) lacking.push_back(action.key());
  }
  if (lacking.empty()) return;
  throw StopError{fmt::format("the role may not do {} on index {}", join(lacking), index),
                  kPrivilegesFix};
}

}  // namespace tidemark::search
