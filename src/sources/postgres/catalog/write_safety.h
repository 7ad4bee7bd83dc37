#pragma once

#include <source_location>
#include <string>
#include <vector>

#include "sources/postgres/catalog/catalog.h"
#include "sources/postgres/catalog/publication.h"

namespace tidemark::postgres {

struct Problem {
  std::string cause;
  std::string fix;
  // Problems that are made at one place in the code are of one kind.
  std::source_location kind = std::source_location::current();
};

// Throws one StopError for all of them, if there are any.
void refuse(const std::vector<Problem>& problems);

// Why the server would refuse the application's UPDATEs and DELETEs on `table`, or on any of its
// partitions, under this publication. It accepts such a publication without a word, and fails the
// writes later.
std::vector<Problem> blocked_writes(const Catalog& catalog, const Publication& publication,
                                    Oid table);

}  // namespace tidemark::postgres
