#pragma once

#include "sources/mysql/survey/mysql_survey.h"

namespace tidemark::mysql {

// Adds the config's documents to a survey that has its tables. Gives those whose queries have
// worked and fail now, which are problems. Throws for any other that cannot be kept right.
std::vector<TableName> add_documents(Connection& sql, MySqlSurvey& survey);

// The user's query, with a list of keys in place of each $1.
std::string with_keys(const std::string& query, const std::string& keys);

}  // namespace tidemark::mysql
