#include "sinks/search/documents.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.h"
#include "core/error.h"
#include "core/numbers.h"
#include "core/text.h"
#include "format/json_members.h"
#include "sinks/keyed/keyed_rows.h"

namespace tidemark::search {
namespace {

constexpr std::size_t kLongestId = 512;
constexpr std::size_t kHitsPerPage = 1000;

RetryError incomplete(const std::string& index) {
  return RetryError{fmt::format("some shards of index {} did not answer", index)};
}

// Empty if the object lacks it. Documents are cut out of the text, so that no number is reprinted.
std::string_view raw_member(std::string_view object, std::string_view quoted_name) {
  const std::vector<std::string_view> parts =
      object.starts_with('{') ? split_json(object) : std::vector<std::string_view>{};
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    if (parts[i] == quoted_name) return parts[i + 1];
  }
  return {};
}

std::size_t read_hits(std::string_view list, const std::function<void(const Hit&)>& on_hit) {
  const std::vector<std::string_view> hits =
      list.starts_with('[') ? split_json(list) : std::vector<std::string_view>{};
  for (const std::string_view hit : hits) {
    const std::string_view error = raw_member(hit, R"("error")");
    if (!error.empty() && error.find("index_not_found_exception") == std::string_view::npos)
      throw RetryError{"a document could not be read"};
    const auto version = parse_integer<std::int64_t>(raw_member(hit, R"("_version")"));
    if (version)
      on_hit(
          {unquoted_json(raw_member(hit, R"("_id")")), *version, raw_member(hit, R"("_source")")});
  }
  return hits.size();
}

}  // namespace

// An id has 1 to 512 bytes. No escaped key starts as the stand-ins for the others do.
void write_document_id(const Table& table, Row row, std::string& id) {
  id.clear();
  for (const std::size_t column : table.key) {
    if (column != table.key.front()) id += ':';
    append_key_part(id, row[column].text(), table.key.size() > 1 ? ":" : "");
  }
  if (id.empty() || id.size() > kLongestId) id = "%%" + hex(sha256(id));
}

bool refresh_index(Cluster& cluster, const std::string& index) {
  const Answer refreshed = cluster.send("POST", '/' + percent_encode(index) + "/_refresh");
  if (member(refreshed.body, {"error", "type"}) == "index_not_found_exception") return false;
  if (!refreshed.ok()) throw_error(refreshed.status, refreshed.body, "refresh index " + index);
  if (member(refreshed.body, {"_shards", "failed"}) != 0) throw incomplete(index);
  return true;
}

void for_each_hit(Cluster& cluster, const std::string& index, bool with_source,
                  const std::function<void(const Hit&)>& on_hit) {
  if (!refresh_index(cluster, index)) return;
  const std::string path = '/' + percent_encode(index);
  std::string page = cluster.call_raw(
      path + "/_search?scroll=5m",
      {{"size", kHitsPerPage}, {"_source", with_source}, {"version", true}, {"sort", {"_doc"}}});
  while (true) {
    const std::string_view shards = raw_member(page, R"("_shards")");
    if (raw_member(page, R"("timed_out")") != "false" ||
        raw_member(shards, R"("successful")") != raw_member(shards, R"("total")"))
      throw incomplete(index);
    const Json next{{"scroll_id", unquoted_json(raw_member(page, R"("_scroll_id")"))}};
    if (read_hits(raw_member(raw_member(page, R"("hits")"), R"("hits")"), on_hit) == 0) {
      cluster.send("DELETE", "/_search/scroll", next.dump());
      return;
    }
    page = cluster.call_raw("/_search/scroll?scroll=5m", next);
  }
}

void fetch_hits(Cluster& cluster, const std::string& index, const std::vector<std::string>& ids,
                const std::function<void(const Hit&)>& on_hit) {
  for (std::size_t first = 0; first < ids.size(); first += kHitsPerPage) {
    Json wanted = Json::array();
    for (std::size_t i = first; i < std::min(ids.size(), first + kHitsPerPage); ++i)
      wanted.push_back(ids[i]);
    const std::string answer =
        cluster.call_raw(fmt::format("/{}/_mget", percent_encode(index)), {{"ids", wanted}});
    read_hits(raw_member(answer, R"("docs")"), on_hit);
  }
}

}  // namespace tidemark::search
