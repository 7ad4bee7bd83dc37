#pragma once

#include "sources/mysql/survey/mysql_survey.h"

namespace tidemark::mysql {

// The readers of sources/source.h that see the tables as they are now.
std::unique_ptr<TableReader> make_table_reader(std::shared_ptr<const MySqlSurvey> survey,
                                               TableId table, std::stop_token stop);
std::unique_ptr<Lookups> make_lookups(std::shared_ptr<const MySqlSurvey> survey,
                                      std::stop_token stop);
std::unique_ptr<RowDeleter> make_row_deleter(std::shared_ptr<const MySqlSurvey> survey,
                                             const std::set<TableId>& outboxes,
                                             std::stop_token stop);
std::unique_ptr<TableAudit> make_table_audit(std::shared_ptr<const MySqlSurvey> survey,
                                             TableId table, std::stop_token stop);

}  // namespace tidemark::mysql
