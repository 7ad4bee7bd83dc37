#pragma once

#include <source_location>
#include <string>
#include <vector>

#include "core/problem.h"
#include "sources/postgres/catalog/catalog.h"
#include "sources/postgres/catalog/publication.h"

namespace tidemark::postgres {

// Why the server would refuse the application's UPDATEs and DELETEs on `table`, or on any of its
// partitions, under this publication. It accepts such a publication without a word, and fails the
// writes later.
std::vector<Problem> blocked_writes(const Catalog& catalog, const Publication& publication,
                                    Oid table);

}  // namespace tidemark::postgres
