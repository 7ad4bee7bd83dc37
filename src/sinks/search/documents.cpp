#include "sinks/search/documents.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.h"
#include "core/error.h"
#include "core/numbers.h"
#include "core/text.h"
#include "core/units.h"
#include "format/json_members.h"
#include "sinks/keyed/keyed_rows.h"

namespace tidemark::search {
namespace {

constexpr std::size_t kLongestId = 512;
constexpr std::size_t kHitsPerPage = 1000;
constexpr std::size_t kModerateReply = 8 * kMiB;

RetryError incomplete(const std::string& index) {
  return RetryError{fmt::format("some shards of index {} did not answer", index)};
}

// Documents are cut out of the text, so that no number is reprinted.
std::size_t read_hits(std::string_view list, const OnHit& on_hit) {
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

void for_each_hit(Cluster& cluster, const std::string& index, const Selection& selection,
                  const OnHit& on_hit) {
  const OnHit on_any = [&](const Hit& hit) {
    if (hit.version >= selection.lowest && hit.version < selection.ceiling) on_hit(hit);
  };
  if (!refresh_index(cluster, index)) return;
  const std::string path = '/' + percent_encode(index);
  std::string page = cluster.call_raw(path + "/_search?scroll=5m", {{"size", kHitsPerPage},
                                                                    {"query", selection.query},
                                                                    {"_source", false},
                                                                    {"version", true},
                                                                    {"sort", {"_doc"}}});
  while (true) {
    const std::string_view shards = raw_member(page, R"("_shards")");
    if (raw_member(page, R"("timed_out")") != "false" ||
        raw_member(shards, R"("successful")") != raw_member(shards, R"("total")"))
      throw incomplete(index);
    const Json next{{"scroll_id", unquoted_json(raw_member(page, R"("_scroll_id")"))}};
    if (read_hits(raw_member(raw_member(page, R"("hits")"), R"("hits")"), on_any) == 0) {
      cluster.send("DELETE", "/_search/scroll", next.dump());
      return;
    }
    page = cluster.call_raw("/_search/scroll?scroll=5m", next);
  }
}

void SourceReader::fetch(std::span<const std::string> ids, const OnHit& on_hit) {
  while (!ids.empty()) {
    const std::size_t count = std::min(ids.size(), ids_per_request_);
    Json wanted = Json::array();
    for (const std::string& id : ids.first(count)) wanted.push_back(id);
    std::string answer;
    try {
      // One document may be as large as the server lets it be.
      answer = cluster_.call_raw(fmt::format("/{}/_mget", percent_encode(index_)),
                                 {{"ids", wanted}}, count == 1 ? SIZE_MAX : 4 * kModerateReply);
    } catch (const net::ReplyTooLarge&) {
      ids_per_request_ = std::max<std::size_t>(count / 8, 1);
      continue;
    }
    read_hits(raw_member(answer, R"("docs")"), on_hit);
    ids = ids.subspan(count);
    ids_per_request_ = std::clamp<std::size_t>(count * kModerateReply / answer.size(), 1,
                                               std::min(4 * ids_per_request_, kHitsPerPage));
  }
}

}  // namespace tidemark::search
