#pragma once

#include "sources/mysql/survey/surveyor.h"

namespace tidemark::mysql {

// No table has this number, so its news is about them all.
inline constexpr Oid kEveryTable = 0;

// Enters the survey's catalog in its ledger, and gives it its tables, documents and problems.
// `before` is the ledger as it was recorded.
void describe_tables(Connection& sql, const SurveyRequest& request, const Ledger& before,
                     const std::map<Oid, Ledger::News>& news, MySqlSurvey& survey);

}  // namespace tidemark::mysql
