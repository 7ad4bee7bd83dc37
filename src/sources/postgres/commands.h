#pragma once

#include "sources/postgres/postgres_survey.h"

// What commands other than `run` ask of PostgreSQL. See Source.
namespace tidemark::postgres {

// Each table is described inside `guard`, and is left out if that swallows its error.
std::shared_ptr<PostgresSurvey> preview(const std::shared_ptr<const Config>& config,
                                        const SourceMemory& memory, const std::stop_token& stop,
                                        const StepGuard& guard);
Source::Findings check(const Config& config, const SourceMemory& memory,
                       const std::stop_token& stop);
Source::Tail tail(const std::shared_ptr<const Config>& config, const SourceMemory& memory,
                  StreamRequest request, const std::function<void(const Survey&)>& accept);
void require_same_slot(const Config& config, const SourceMemory& memory,
                       const std::stop_token& stop);
bool drop(const Config& config, const SourceMemory& memory, const Source::DropRequest& request,
          const std::stop_token& stop);

}  // namespace tidemark::postgres
