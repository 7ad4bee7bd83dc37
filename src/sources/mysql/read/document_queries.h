#pragma once

#include "sources/documents/document_queries.h"
#include "sources/mysql/survey/mysql_survey.h"

namespace tidemark::mysql {

std::unique_ptr<DocumentQueries> open_document_queries(const MySqlSurvey& survey,
                                                       std::stop_token stop);

}  // namespace tidemark::mysql
