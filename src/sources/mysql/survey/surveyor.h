// A survey pairs the catalog with the binlog: its ledger has entered all the DDL that the catalog
// shows, and no more. So it knows what became of every name in the changes that are still unread.
#pragma once

#include "sources/mysql/survey/mysql_survey.h"

namespace tidemark::mysql {

struct SurveyRequest {
  std::shared_ptr<const Config> config;
  const SourceMemory& memory;
  const Testimony& testimony;
  std::stop_token stop;
  // The survey's readers start now, wherever the checkpoint is.
  bool starts_now = false;
  // Ignore the checkpoint, after a gap that only a reader has found.
  bool forsakes_checkpoint = false;
};

// The settings and grants that the stream lacks.
std::vector<Problem> stream_obstacles(const SourceConfig& source, const std::stop_token& stop);
// Only reads: nothing is changed on the server.
std::shared_ptr<MySqlSurvey> survey_source(const SurveyRequest& request);

}  // namespace tidemark::mysql
