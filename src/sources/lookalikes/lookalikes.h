// A shadow table of an online migration, or a backup, holds a hidden column's values under a name
// that no rule lists. So a table that looks like a copy of one with hidden columns is given that
// one as an original: see config/inherited_rules.h.
//
// That is kept in the source's record. The two may then grow apart, or the original be dropped, and
// the copy still holds those values. A table is compared with all others when it is first seen, and
// after that with those it is named after, since it may gain a hidden column, or a sink a rule.
#pragma once

#include <cstdint>
#include <functional>

#include "config/config.h"
#include "sources/source.h"

namespace tidemark {

enum class Arrival : std::uint8_t {
  // The last record had the table, or there is no record.
  Known,
  New,
  // The server made it from rows of other tables, and does not say which.
  Copied,
};

// Replaces each of `shapes` that has originals, by the memory or as a newcomer among the others.
// `replaced` has the tables whose names some of those have taken since the memory's record.
void find_originals(const Config& config, const SourceMemory& memory,
                    const std::vector<std::shared_ptr<const Table>*>& shapes,
                    const std::vector<std::shared_ptr<const Table>>& replaced,
                    const std::function<Arrival(const Table&)>& arrival_of);

// After find_originals(), for a source that cannot tell what was renamed since `drop`: compares
// each of `shapes` that is new since then with the `former` tables, which that pipeline followed.
void find_former_originals(const Config& config, const SourceMemory& memory,
                           const std::vector<std::shared_ptr<const Table>*>& shapes,
                           std::vector<std::shared_ptr<const Table>> former);

// A source's record, with the originals of these tables as one more member.
std::string with_originals(std::string record, const std::vector<SurveyedTable>& tables);

// The memory's copies and their originals, as a text of their own that outlives `drop`. Empty if
// there are none.
std::string lookalikes_to_keep(const SourceMemory& memory);

}  // namespace tidemark
