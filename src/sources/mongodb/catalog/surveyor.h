#pragma once

#include "sources/mongodb/catalog/mongo_survey.h"

namespace tidemark::mongodb {

struct SurveyRequest {
  std::shared_ptr<const Config> config;
  const SourceMemory& memory;
  std::stop_token stop;
  // Read the backlog's DDL even if the catalog matches the record, as after a reader has met some.
  bool enters_all_ddl = false;
  // The survey's stream starts now, wherever the checkpoint is.
  bool starts_now = false;
};

std::shared_ptr<MongoSurvey> survey_source(const SurveyRequest& request);
// Each thing that keeps this user from reading a change stream.
std::vector<Problem> stream_obstacles(const Config& config, const std::stop_token& stop);

}  // namespace tidemark::mongodb
