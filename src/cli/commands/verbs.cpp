#include "api/verbs.h"

#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "cli/config_reader.h"
#include "core/text.h"
#include "engine/verbs/lane_orders.h"
#include "os/process.h"
#include "state/state_store.h"

namespace tidemark {
namespace {

VerbReport carry_out_at_rest(const VerbRequest& request, const Config& config,
                             const std::stop_token& stop) {
  const std::vector<std::string> sinks = sinks_of(request, config);
  if (!read_state(*peek_items(config, stop))) {
    throw StopError{fmt::format("no pipeline has its state in {}", config.state_dir.string()),
                    "start `tidemark run` first, or name the pipeline as that command does"};
  }
  StateStore store{config};
  if (store.try_to_claim(stop) == Claim::Refused)
    throw StopError{"another instance is active", "run the command beside that instance"};
  StateKeeper state{store, threads()};
  VerbReport report;
  for (const std::string& sink : sinks)
    report.lines.push_back(order_at_rest(request.verb, sink, config, state));
  return report;
}

// A reload is how a mistake in the file is found, so only what names the pipeline is read here.
VerbReport carry_out(const VerbRequest& request, const Setting& settings) {
  const std::filesystem::path state_dir = read_state_dir(settings);
  api::Client pipeline{state_dir, stop_on_signals()};
  if (pipeline.pipeline_is_running()) return api::ask_for_verb(pipeline, request);
  if (only_edits_record(request.verb))
    return carry_out_at_rest(request, read_config(settings), pipeline.stop());
  throw StopError{fmt::format("no pipeline is running with its state in {}", state_dir.string()),
                  "start `tidemark run`, or name the pipeline as that command does"};
}

}  // namespace

bool verb_command(Verb verb, PipelineFlags flags, const ReplayFlags& replay) try {
  const VerbRequest request =
      api::make_request(verb, take_sink_names(flags), replay.since, replay.from);
  const VerbReport report = carry_out(request, configure_logs(flags));
  print_all(join(report.lines, "\n") + '\n');
  return report.left > 0;
} catch (const api::Refusal& refusal) {
  if (refusal.status() == 400) throw UsageError{refusal.cause(), refusal.fix()};
  throw;
} catch (const Cancelled&) {
  throw StopError{fmt::format("interrupted, and the {} may go on", verb_name(verb)),
                  "see `tidemark status`"};
}

}  // namespace tidemark
