#include "tools/path_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "engine/monitor/monitor.h"
#include "os/log.h"
#include "os/time_limit.h"
#include "transform/hidden_values.h"
#include "transform/sink_view.h"

namespace tidemark {
namespace {

// A read waits for a table's lock, and a row filter may have it pass over many rows.
constexpr Duration kLongestSample = std::chrono::seconds{10};
constexpr Duration kConfigPollInterval = std::chrono::milliseconds{200};

struct PathFindings {
  std::vector<Problem> misses;
  // Tables that could not be read.
  std::vector<Problem> failures;
};

struct SampledColumn {
  ShapePlan::Origin origin;
  std::vector<PathReach> reaches;
};

std::vector<SampledColumn> columns_with_paths(const SinkConfig& sink, const Table& table) {
  std::vector<SampledColumn> columns;
  const ShapePlan plan = plan_shape(sink.shape, table, table);
  for (const ShapePlan::Origin& origin : plan.origins) {
    if (!origin.mask && !origin.json_hidings.empty()) columns.push_back({origin});
  }
  return columns;
}

void sample_paths(const Survey& survey, const Table& table, std::vector<SampledColumn>& columns,
                  const std::stop_token& stop) {
  survey.reader(table.id, stop)->read_after("", "", kRowsSampledForPaths, [&](Row row) {
    for (auto& [origin, reaches] : columns)
      try_paths(row[origin.column], origin, *table.columns[origin.column].type, reaches);
  });
}

std::string describe_miss(const Column& column, const JsonHiding& hiding, const PathReach& reach) {
  std::string path = display_identifier(column.name);
  for (const auto& step : hiding.path) path += '.' + (step ? display_identifier(*step) : "*");
  if (reach.near_names.empty()) return path;
  std::vector<std::string> names(reach.near_names.size());
  std::ranges::transform(reach.near_names, names.begin(), display_identifier);
  return fmt::format("{} (the rows have {})", path, join(names, " and "));
}

std::vector<std::string> missed_paths(const Table& table,
                                      const std::vector<SampledColumn>& columns) {
  std::vector<std::string> paths;
  for (const auto& [origin, reaches] : columns) {
    for (std::size_t i = 0; i < reaches.size(); ++i) {
      if (reaches[i].is_whole() || origin.json_hidings[i].is_rare) continue;
      paths.push_back(
          describe_miss(table.columns[origin.column], origin.json_hidings[i], reaches[i]));
    }
  }
  return paths;
}

void try_paths_of(const Survey& survey, const SinkConfig& sink, const std::stop_token& stop,
                  PathFindings& found) {
  for (const SurveyedTable& table : survey.tables) {
    // A reader needs a key, and gives nothing else of a document.
    if (!gets_table(sink, table) || table.key.empty() || table.is_document() ||
        !table.read_obstacles.empty())
      continue;
    const Table& shape = *table.shape;
    std::vector<SampledColumn> columns = columns_with_paths(sink, shape);
    if (columns.empty()) continue;
    const std::optional<Problem> failure = problem_in([&] {
      run_within(kLongestSample, stop, [&](const std::stop_token& limited) {
        sample_paths(survey, shape, columns, limited);
      });
    });
    if (failure) {
      found.failures.push_back({fmt::format("paths into JSON were not tried on the rows of {}: {}",
                                            shape.name.text(), failure->cause),
                                "run `tidemark check`, or compare the paths with a row by hand"});
    } else if (const auto missed = missed_paths(shape, columns); !missed.empty()) {
      found.misses.push_back(
          {fmt::format("a path of sink {} hides nothing in the first rows of {}", sink.name,
                       shape.name.text()),
           "list it under rare in its rule if it is right; otherwise correct " + join(missed)});
    }
  }
}

// A failure passes, so it stays out of the status. None may end the run.
void report_paths(const Survey& survey, const Config& config, Monitor& monitor,
                  const std::stop_token& stop) {
  PathFindings found;
  try {
    for (const SinkConfig& sink : config.sinks) try_paths_of(survey, sink, stop, found);
  } catch (const Cancelled&) {
    return;
  } catch (const std::exception& error) {
    found.failures.push_back(
        {fmt::format("paths into JSON were not tried: {}", error.what()), "run `tidemark check`"});
  }
  for (const Problem& miss : found.misses) log::warning("{}. Fix: {}", miss.cause, miss.fix);
  for (const Problem& failure : found.failures)
    log::warning("{}. Fix: {}", failure.cause, failure.fix);
  monitor.with_status([&](Status& status) { status.missed_paths = std::move(found.misses); });
}

}  // namespace

std::vector<Problem> check_json_paths(const Survey& survey, const SinkConfig& sink,
                                      const std::stop_token& stop) {
  PathFindings found;
  try_paths_of(survey, sink, stop, found);
  add_new(std::move(found.failures), found.misses);
  return std::move(found.misses);
}

std::jthread check_json_paths_in_background(Monitor& monitor) {
  return std::jthread{[&monitor](const std::stop_token& stop) {
    std::shared_ptr<const Config> checked;
    while (sleep_unless_stopped(kConfigPollInterval, stop)) {
      std::shared_ptr<const Stage> stage = monitor.stage();
      if (!stage || stage->config == checked) continue;
      checked = stage->config;
      const std::shared_ptr<const Survey> survey = stage->survey;
      // The stage's journal must be free to close meanwhile.
      stage.reset();
      report_paths(*survey, *checked, monitor, stop);
    }
  }};
}

}  // namespace tidemark
