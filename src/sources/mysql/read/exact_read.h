#pragma once

#include "os/spool.h"
#include "sources/mysql/survey/mysql_survey.h"

namespace tidemark::mysql {

// Some tables as of one exact point of the binlog. They are set aside on disk at the server's pace,
// so that no lock on them waits for a sink.
struct ExactRead {
  Lsn point;
  // Packed rows.
  std::map<TableId, Spool> tables;
};

// Reads only the first table if the server is so busy that an exact snapshot needs a table lock.
ExactRead read_exactly(const MySqlSurvey& survey, std::vector<TableId> tables,
                       const std::stop_token& stop);

}  // namespace tidemark::mysql
