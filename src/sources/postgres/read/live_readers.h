#pragma once

#include "sources/postgres/postgres_survey.h"

// What reads and changes the source's rows as they are now. See Survey.
namespace tidemark::postgres {

std::unique_ptr<TableReader> make_table_reader(std::shared_ptr<const PostgresSurvey> survey,
                                               TableId table, std::stop_token stop);
std::unique_ptr<Lookups> make_lookups(std::shared_ptr<const PostgresSurvey> survey,
                                      std::stop_token stop);
std::unique_ptr<RowDeleter> make_row_deleter(const PostgresSurvey& survey,
                                             const std::set<TableId>& outboxes,
                                             std::stop_token stop);
std::unique_ptr<TableAudit> make_table_audit(std::shared_ptr<const PostgresSurvey> survey,
                                             TableId table, std::stop_token stop);

}  // namespace tidemark::postgres
