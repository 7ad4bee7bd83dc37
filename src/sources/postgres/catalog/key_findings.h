#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/notes.h"
#include "core/schema.h"

namespace tidemark::postgres {

// What KeyGuard knows of a table whose partitions could share a key.
struct KeyFinding {
  // Names the state of the table in which all its keys were checked. Empty if they were not.
  std::string checked_in;
  // Sinks may have changes whose keys were not cleared, so the table has drifted.
  bool is_doubted = false;
  // The values of a key that two partitions had, or none.
  std::vector<std::string> repeated;

  friend bool operator==(const KeyFinding&, const KeyFinding&) = default;
};

// By the table's OID. This is keys.json, a stored format.
using KeyFindings = std::map<Oid, KeyFinding>;

KeyFindings load_key_findings(const Notes& notes);
void save_key_findings(const Notes& notes, const KeyFindings& findings);
// Has all keys checked again, for when the stream has missed changes.
void forget_key_checks(const Notes& notes);

}  // namespace tidemark::postgres
