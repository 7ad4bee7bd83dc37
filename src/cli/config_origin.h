#pragma once

#include "cli/flags.h"
#include "engine/verbs/reload.h"

namespace tidemark {

// Rereads the config for a reload, from the flags and the file that `run` was started with.
class CommandLineOrigin final : public ConfigOrigin {
 public:
  // `settings` are what gather_settings() gave for `flags`, once their state was found.
  CommandLineOrigin(PipelineFlags flags, Setting settings)
      : flags_{std::move(flags)}, running_{std::move(settings)}, offered_{running_} {}

  Config read_again(const std::vector<std::string>& sinks) override;
  void note_taken() override { running_ = offered_; }

 private:
  PipelineFlags flags_;
  Setting running_;
  Setting offered_;
};

}  // namespace tidemark
