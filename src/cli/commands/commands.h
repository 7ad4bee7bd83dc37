#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/flags.h"
#include "engine/verbs/verb.h"
#include "tools/drop.h"

// The commands, a file each. Each returns when it is done, and throws otherwise.
namespace tidemark {

struct WaitFlags {
  std::string lsn;
  std::string timeout = "30s";
  std::vector<std::string> tables;
};

struct BackfillFlags {
  std::string table;
  std::string condition;
  std::uint64_t rate = 0;
  bool cancel = false;
  bool no_wait = false;
  // Fill a new index, as `reindex` does.
  bool rebuilds = false;
};

struct VerifyFlags {
  bool repair = false;
  bool json = false;
};

struct ReplayFlags {
  std::optional<std::string> since;
  std::optional<std::string> from;
};

// Without `output`, it prints the config.
void init_command(const PipelineFlags& flags, const std::optional<std::string>& output);
void run_command(PipelineFlags flags, const std::optional<std::string>& until);
// Returns whether a problem was found.
bool check_command(const PipelineFlags& flags);
void status_command(const PipelineFlags& flags, bool json);
// These two return whether the position became visible in time.
bool wait_command(PipelineFlags flags, const WaitFlags& wait);
bool wait_for_sinks(const std::filesystem::path& state_dir, const std::vector<std::string>& sinks,
                    const WaitFlags& wait);
// Returns whether something keeps the application from switching.
bool cutover_command(PipelineFlags flags, const std::string& timeout);
void tail_command(PipelineFlags flags, bool shows_hidden);
void feldera_sql_command(const PipelineFlags& flags);
void import_command(const std::vector<std::string>& files, const std::optional<std::string>& sink,
                    const std::optional<std::string>& offsets);
void backfill_command(PipelineFlags flags, const BackfillFlags& backfill);
// Returns whether rows at fault were found.
bool verify_command(PipelineFlags flags, VerifyFlags verify);
// Returns whether a redrive has left dead letters.
bool verb_command(Verb verb, PipelineFlags flags, const ReplayFlags& replay);
void drop_command(const PipelineFlags& flags, DropOptions options);

}  // namespace tidemark
