#include "engine/verbs/reload.h"

#include "core/text.h"
#include "engine/engine.h"
#include "sinks/timed_check.h"
#include "sources/registry.h"
#include "state/side_items.h"
#include "state/state_store.h"
#include "transform/sink_view.h"

namespace tidemark {
namespace {

constexpr Duration kTimeToRestage = std::chrono::seconds{30};
constexpr Duration kTimeToCheckSink = std::chrono::seconds{5};

bool is_unchanged(const SinkConfig& sink, const Config& before) {
  const SinkConfig* const old = before.find_sink(sink.name);
  return old != nullptr && old->digest == sink.digest;
}

// Capture ends the run if it cannot use its settings, so new ones are tried as `check` tries them.
std::shared_ptr<const Survey> check_source(const Source& source, const SourceMemory& memory) {
  const Source::Findings findings = source.check(memory);
  refuse(findings.problems);
  if (findings.gap) {
    throw StopError{"with these settings the stream cannot go on: " + *findings.gap,
                    "correct [source], or restart the pipeline with them"};
  }
  return findings.survey;
}

// While the source is out of reach, the last survey serves.
std::shared_ptr<const Survey> preview_or(std::shared_ptr<const Survey> last, const Source& source,
                                         const SourceMemory& memory) {
  try {
    return source.preview(memory);
  } catch (const RetryError&) {
    return last;
  }
}

// Empty, or a remark if the sink is out of reach.
std::string check_if_reachable(const SinkConfig& sink, const SinkContext& context) {
  try {
    check_within(kTimeToCheckSink, *sink.sink, context);
    return {};
  } catch (const PassingRefusal& refusal) {
    throw StopError{refusal.as_mistake()};
  } catch (const RetryError& error) {
    return fmt::format("; sink {} could not be checked, and will retry: {}", sink.name,
                       error.what());
  }
}

// A sink that is parked by settings which have not changed must not stand in the way of another's.
// Gives any remarks.
std::string try_out(const std::shared_ptr<const Config>& config, const Config& before,
                    const EngineLink& link) {
  State state;
  std::shared_ptr<const Survey> survey;
  link.once([&](Engine& engine) {
    state = engine.parts().state.read([](const State& whole) { return whole; });
    if (const auto stage = engine.parts().board.stage()) survey = stage->survey;
  });
  const std::unique_ptr<Items> items = peek_items(*config, link.stop());
  const SourceMemory memory = source_memory(state, *items);
  const std::unique_ptr<Source> source = make_source(config, link.stop());
  const bool has_same_stream = config->digests.stream == before.digests.stream;
  survey = has_same_stream ? preview_or(survey, *source, memory) : check_source(*source, memory);
  std::string remarks;
  for (const SinkConfig& sink : config->sinks) {
    if (!survey || (has_same_stream && is_unchanged(sink, before))) continue;
    blaming_sink(sink.name, [&] {
      SinkContext context = context_for(*config, *survey, sink, state, link.stop());
      context.may_be_running = true;
      context.notes = sink_notes(*items, sink);
      // An unchanged sink is its lane's own, and open.
      if (!is_unchanged(sink, before)) remarks += check_if_reachable(sink, context);
    });
  }
  return remarks;
}

std::string changes_between(const Config& before, const Config& now) {
  std::vector<std::string> changes;
  for (const SinkConfig& sink : now.sinks) {
    if (is_unchanged(sink, before)) continue;
    changes.push_back(fmt::format("sink {} is {}", sink.name,
                                  before.find_sink(sink.name) == nullptr ? "added" : "changed"));
  }
  for (const SinkConfig& sink : before.sinks) {
    if (now.find_sink(sink.name) == nullptr)
      changes.push_back(fmt::format("sink {} is removed", sink.name));
  }
  if (before.digests.stream != now.digests.stream) changes.emplace_back("the stream is changed");
  return changes.empty() ? "no sink is changed" : join(changes);
}

struct Tried {
  std::shared_ptr<const Config> config;
  std::string remarks;
};

Tried read_and_try(ConfigOrigin& origin, const std::vector<std::string>& sinks,
                   const Config& before, const EngineLink& link) {
  const std::string_view kept = "the running config is kept: ";
  try {
    const auto config = std::make_shared<Config>(origin.read_again(sinks));
    // A lane keeps its sink open through a reload, and the change feed reads that same object.
    for (SinkConfig& sink : config->sinks) {
      if (is_unchanged(sink, before)) sink.sink = before.find_sink(sink.name)->sink;
    }
    return {config, try_out(config, before, link)};
  } catch (const UsageError& error) {
    throw UsageError{fmt::format("{}{}", kept, error.cause()), error.fix()};
  } catch (const StopError& error) {
    throw StopError{fmt::format("{}{}", kept, error.cause()), error.fix()};
  } catch (const RetryError& error) {
    throw StopError{fmt::format("{}{}", kept, error.what()),
                    "correct [source], or reload again once the source answers"};
  }
}

}  // namespace

std::string reload(ConfigOrigin& origin, const std::vector<std::string>& sinks,
                   const EngineLink& link) {
  const std::shared_ptr<const Config> before = link.monitor().config();
  const Tried tried = read_and_try(origin, sinks, *before, link);
  const std::shared_ptr<const Config>& config = tried.config;
  link.once([&](Engine& engine) {
    engine.reconfigure(config);
    origin.note_taken();
  });
  const bool is_in_force = link.repeat(
      [&](Engine& engine) {
        const std::shared_ptr<const Stage> stage = engine.parts().board.stage();
        return stage && stage->config == config;
      },
      kTimeToRestage);
  return fmt::format("the config is reloaded: {}{}{}", changes_between(*before, *config),
                     tried.remarks,
                     is_in_force ? "" : "; the lanes take it up once the source answers");
}

}  // namespace tidemark
