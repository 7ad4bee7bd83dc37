#include "sources/postgres/catalog/key_findings.h"

#include "os/stored_json.h"

namespace tidemark::postgres {
namespace {

constexpr unsigned kKeyFindingsFormat = 1;

KeyFindings decode_key_findings(const stored::Json& document) {
  KeyFindings findings;
  for (const stored::Json& table : stored::elements(document.at("tables"))) {
    findings[stored::whole_number<Oid>(table.at("oid"))] = {
        table.at("checked_in").get<std::string>(), table.at("is_doubted").get<bool>(),
        table.at("repeated").get<std::vector<std::string>>()};
  }
  return findings;
}

}  // namespace

KeyFindings load_key_findings(const Notes& notes) {
  const std::optional<std::string> text = notes.load();
  if (!text) return {};
  return stored::parse(*text, notes.place, kKeyFindingsFormat,
                       "delete it, and run `tidemark verify --repair`", decode_key_findings);
}

void save_key_findings(const Notes& notes, const KeyFindings& findings) {
  stored::Json tables = stored::Json::array();
  for (const auto& [oid, finding] : findings) {
    tables.push_back({{"oid", oid},
                      {"checked_in", finding.checked_in},
                      {"is_doubted", finding.is_doubted},
                      {"repeated", finding.repeated}});
  }
  notes.save(stored::text_of(kKeyFindingsFormat, {{"tables", tables}}));
}

void forget_key_checks(const Notes& notes) {
  KeyFindings findings = load_key_findings(notes);
  for (auto& entry : findings) entry.second.checked_in.clear();
  if (!findings.empty()) save_key_findings(notes, findings);
}

}  // namespace tidemark::postgres
