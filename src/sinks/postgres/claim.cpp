#include "sinks/postgres/claim.h"

#include <nlohmann/json.hpp>

namespace tidemark::replica {
namespace {

// Not stored::Json, whose objects are searched member by member: these objects are maps.
using Json = nlohmann::json;

constexpr unsigned kRegisterFormat = 1;

Json encode_layout(const Layout& layout) {
  Json columns = Json::array();
  for (const auto& [place, column] : layout.columns)
    columns.push_back({place, column.number, column.name, column.type, column.is_generated});
  Json entry{{"made", layout.is_made},        {"source", layout.source},
             {"relation", layout.relation},   {"schema", layout.table.schema},
             {"table", layout.table.table},   {"rules", layout.rules},
             {"columns", std::move(columns)}, {"key", layout.key}};
  if (layout.awaits_key) entry["awaits_key"] = true;
  if (!layout.partitions.empty()) entry["partitions"] = layout.partitions;
  if (!layout.composites.empty()) entry["composites"] = layout.composites;
  if (!layout.objects.empty()) entry["objects"] = layout.objects;
  return entry;
}

Layout decode_layout(const Json& entry) {
  Layout layout{.is_made = entry.at("made"),
                .source = entry.at("source"),
                .relation = entry.at("relation"),
                .table = {entry.at("schema"), entry.at("table")},
                .rules = entry.at("rules"),
                .key = entry.at("key").get<std::set<int>>(),
                .awaits_key = entry.value("awaits_key", false),
                .composites = entry.value("composites", std::map<int, std::string>{}),
                .partitions = entry.value("partitions", std::set<std::string>{}),
                .objects = entry.value("objects", std::map<std::string, std::string>{})};
  for (const Json& column : entry.at("columns"))
    layout.columns[column.at(0)] = {column.at(1), column.at(2), column.at(3), column.at(4)};
  return layout;
}

Json encode_claims(const Claims& claims) {
  Json all = Json::object();
  for (const auto& [name, claim] : claims) {
    Json& entry = all[name] = {{"oid", claim.oid},
                               {"home", claim.home},
                               {"since", claim.since},
                               {"mark", claim.mark ? Json(claim.mark->text()) : Json(nullptr)}};
    if (claim.held_rows) entry["held_rows"] = true;
    if (claim.load) entry["load"] = {{"xids", claim.load->xids}, {"rows", claim.load->rows}};
    if (claim.layout) entry["layout"] = encode_layout(*claim.layout);
  }
  return all;
}

Claims decode_claims(const Json& all) {
  Claims claims;
  for (const auto& [name, entry] : all.items()) {
    Claim& claim = claims[name] = {.oid = entry.at("oid"),
                                   .home = entry.value("home", Oid{}),
                                   .since = entry.value("since", std::uint64_t{}),
                                   .held_rows = entry.value("held_rows", false)};
    if (!entry.at("mark").is_null())
      claim.mark = Position::parse(entry.at("mark").get<std::string>());
    if (entry.contains("load"))
      claim.load = Claim::Load{entry.at("load").at("xids"), entry.at("load").at("rows")};
    if (entry.contains("layout")) claim.layout = decode_layout(entry.at("layout"));
  }
  return claims;
}

}  // namespace

std::string claims_text(const Claims& claims) { return encode_claims(claims).dump(); }

std::string register_text(const Register& writers) {
  Json all = Json::object();
  for (const auto& [writer, entry] : writers) {
    all[writer] = {{"tables", encode_claims(entry.claims)}};
    if (entry.dropped_at) all[writer]["dropped_at"] = *entry.dropped_at;
  }
  return Json{{"format", kRegisterFormat}, {"writers", std::move(all)}}.dump();
}

std::optional<Claims> parse_claims(std::string_view text) try {
  return text.empty() ? Claims{} : decode_claims(Json::parse(text));
} catch (const Json::exception&) {
  return std::nullopt;
}

std::optional<Register> parse_register(std::string_view text) try {
  Register writers;
  if (text.empty()) return writers;
  const Json document = Json::parse(text);
  if (document.at("format") != kRegisterFormat) return std::nullopt;
  for (const auto& [writer, entry] : document.at("writers").items()) {
    writers[writer].claims = decode_claims(entry.at("tables"));
    if (entry.contains("dropped_at"))
      writers[writer].dropped_at = entry.at("dropped_at").get<std::uint64_t>();
  }
  return writers;
} catch (const Json::exception&) {
  return std::nullopt;
}

}  // namespace tidemark::replica
