#pragma once

#include <string>

// State files as release 1 wrote them. They must keep opening, so these texts never change.
namespace tidemark::format_1 {

inline std::string state_with(const std::string& table_fields) {
  return R"({"format": 1, "system_id": "system", "database": 5, "timeline": 1, "slot": "slot",
  "publication": 42, "epoch": {"number": 1, "id": "first"}, "offered": "0/2BC", "guarded": false,
  "layouts": [], "sinks": [{"name": "out", "incarnation": "log", "position": "0/2B0:3",
  "tables": [{"schema": "public", "table": "t", "oid": 10, "listing": 11, "rename": "",
  "left_out": false, )" +
         table_fields + "}]}]}";
}

inline std::string steady() { return state_with(R"("load_due": false, "loaded_at": "0/1F4")"); }

inline std::string mid_load() {
  return state_with(R"("load_due": true, "loaded_at": null, "partial": {"point": "0/1F4",
  "leaves": [{"oid": 10, "filenode": 12, "pages": [[0, 64], [128, 192]]}]})");
}

inline std::string mid_backfill() {
  return state_with(R"("load_due": false, "loaded_at": "0/1F4", "settled_below": "0/258",
  "mend_below": "0/258", "backfill": {"id": "job", "required": true, "removal": 2, "where": "",
  "keys_file": "", "rate": 0, "step": 1, "has_truncated": false, "cursor": "=77\u0000",
  "rows": 77})");
}

}  // namespace tidemark::format_1
