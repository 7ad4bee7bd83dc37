#pragma once

#include "sources/mongodb/catalog/mongo_survey.h"

namespace tidemark::mongodb {

struct SurveyRequest {
  std::shared_ptr<const Config> config;
  const SourceMemory& memory;
  std::stop_token stop;
  // Also DDL that has left no trace in the catalog, as when a reader has met some.
  bool enters_all_ddl = false;
  // Its stream starts now, wherever the checkpoint is.
  bool starts_now = false;
};

std::shared_ptr<MongoSurvey> survey_source(const SurveyRequest& request);
// Each thing that keeps this user from reading a change stream.
std::vector<Problem> stream_obstacles(const Config& config, const std::stop_token& stop);

}  // namespace tidemark::mongodb
