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

// Only the first of them, if that takes a lock.
ExactRead read_exactly(const MySqlSurvey& survey, std::vector<TableId> tables,
                       const std::stop_token& stop);

}  // namespace tidemark::mysql
