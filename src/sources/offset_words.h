#pragma once

#include <string>

#include "core/lsn.h"
#include "sources/source_kind.h"

namespace tidemark {

// An offset between two transactions, as that source's users would name it: an LSN, a count of
// GTIDs, or a cluster time. For people only, since no command takes it.
std::string offset_in_words(const SourceKind& kind, Lsn boundary);

}  // namespace tidemark
