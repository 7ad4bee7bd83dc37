#include "verify/verify.h"

#include <fmt/core.h>

#include <utility>

#include "api/repairs.h"
#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "os/process.h"

namespace tidemark {

bool verify_command(PipelineFlags flags, VerifyFlags verify) try {
  VerifyOptions options{.sinks = take_sink_names(flags)};
  // Beside a config file these choose among its tables, and do not replace them.
  const std::vector<std::string> tables =
      flags.config_file ? std::exchange(flags.tables, {}) : std::vector<std::string>{};
  const Config config = configure(flags);
  for (const std::string& table : tables) {
    const auto pattern = TablePattern::parse(table, config.source.naming);
    if (!pattern)
      throw UsageError{fmt::format("--table: '{}' is not a table name", table),
                       "write one such as orders or billing.*"};
    options.tables.push_back(*pattern);
  }
  const std::stop_token stop = stop_on_signals();
  api::Repairs repairs{config, stop};
  if (verify.repair) options.repair = [&repairs](Repair& repair) { repairs.carry_out(repair); };
  const VerifyReport report = verify_copies(config, options, stop);
  print_all(verify.json ? report.json() : report.text());
  if (!report.compared_anything() && !report.found_faults()) {
    throw StopError{"nothing could be compared",
                    "choose a sink that holds rows, once its loads are done"};
  }
  return report.found_faults();
} catch (const Cancelled&) {
  throw StopError{"interrupted", "run verify again"};
} catch (const RetryError& error) {
  throw StopError{error.what(), "run verify again"};
}

}  // namespace tidemark
