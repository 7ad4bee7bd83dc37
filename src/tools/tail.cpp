#include "tools/tail.h"

#include "engine/passing_stream.h"
#include "os/log.h"
#include "sources/registry.h"
#include "state/side_items.h"
#include "state/state_keeper.h"
#include "state/state_store.h"
#include "transform/sink_view.h"

namespace tidemark {
namespace {

void tail(const std::shared_ptr<const Config>& config, const std::vector<SinkConfig>& checked,
          const std::stop_token& stop) {
  const SinkConfig& sink = config->sinks.front();
  const Wakeup wakeup;
  Source::Tail tail;
  {
    // Only hidden columns have a past that matters here.
    const auto items = peek_items(*config, stop);
    const auto stored = sink.shape.empty() ? std::nullopt : read_state(*items);
    const SourceMemory memory = source_memory(stored ? stored->state : State{}, *items);
    tail = make_source(config, stop)
               ->tail(memory, {.wakeup = &wakeup, .stop = stop}, [&](const Survey& survey) {
                 for (const SinkConfig& other : checked)
                   blaming_sink(other.name, [&] { require_shape_to_match(other, survey); });
                 blaming_sink(sink.name, [&] {
                   sink.sink->open(context_for(*config, survey, sink, {}, stop));
                 });
               });
  }
  run_passing_stream(*config, *tail.changes, wakeup,
                     {.sink = *sink.sink,
                      .survey = tail.survey,
                      .route = route_for(*config, *tail.survey, sink),
                      .shaper = shaper_for(sink, *tail.survey),
                      .outbox = outbox_for(*config, sink),
                      .session = {.stop = stop}},
                     std::nullopt);
}

}  // namespace

void tail_changes(const Config& config, const std::vector<SinkConfig>& checked,
                  const std::stop_token& stop) {
  constexpr std::string_view kFix =
      "start tail again; it keeps no position, so use `tidemark run` to miss nothing";
  try {
    tail(std::make_shared<const Config>(config), checked, stop);
  } catch (const Cancelled&) {
    log::debug("tail was cut short");
  } catch (const GapError& gap) {
    throw StopError{gap.explanation(), kFix};
  } catch (const UnusableChange& change) {
    throw StopError{change.explanation(), kFix};
  } catch (const RetryError& error) {
    throw StopError{error.what(), kFix};
  }
  log::info("stopped");
}

}  // namespace tidemark
