// Reads that are made while the stream goes on.
#pragma once

#include "sources/mongodb/catalog/mongo_survey.h"

namespace tidemark::mongodb {

using SharedSurvey = std::shared_ptr<const MongoSurvey>;

std::unique_ptr<TableReader> make_table_reader(SharedSurvey survey, TableId table,
                                               std::stop_token stop);
std::unique_ptr<Lookups> make_lookups(SharedSurvey survey, std::stop_token stop);
std::unique_ptr<RowDeleter> make_row_deleter(SharedSurvey survey, const std::set<TableId>& outboxes,
                                             std::stop_token stop);
std::unique_ptr<TableAudit> make_table_audit(SharedSurvey survey, TableId table,
                                             std::stop_token stop);

}  // namespace tidemark::mongodb
