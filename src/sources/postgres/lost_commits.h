// Doubts about copies that may hold the effects of commits that the server no longer has.
#pragma once

#include "sources/postgres/postgres_survey.h"

namespace tidemark::postgres {

// For a server that may have been restored.
Drift doubt_of_restore();
void doubt_mirrors(Survey& survey);

// Queries for documents and TOAST values run ahead of the stream, so they can see commits that a
// failover loses. After one, this doubts the tables that can have had such queries.
void doubt_lookups_after_failover(PostgresSurvey& survey, const SourceMemory& memory,
                                  Connection& sql);

}  // namespace tidemark::postgres
