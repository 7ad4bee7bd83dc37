#pragma once

#include "engine/verbs/engine_link.h"

namespace tidemark {

// Where a running pipeline's config came from. One thread at a time.
class ConfigOrigin {
 public:
  virtual ~ConfigOrigin() = default;

  // Reads the config as it is now. With `sinks`, only their sections are new. Throws StopError,
  // also for a change that needs a restart.
  virtual Config read_again(const std::vector<std::string>& sinks) = 0;
  // The config that was last read is now the running one.
  virtual void note_taken() = 0;
};

// Has the engine take the config as it is now, and says what has changed. Throws StopError, and
// the running config then stays.
std::string reload(ConfigOrigin& origin, const std::vector<std::string>& sinks,
                   const EngineLink& link);

}  // namespace tidemark
