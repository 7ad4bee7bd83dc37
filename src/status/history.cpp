#include "status/history.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "os/file.h"
#include "os/log.h"
#include "os/stored_json.h"
#include "os/wait.h"

namespace tidemark {
namespace {

constexpr unsigned kHistoryFormat = 1;
constexpr const char* kHistoryFile = "history.json";

stored::Json stored_time(std::optional<Timestamp> time) {
  return time ? stored::Json(time->time_since_epoch().count()) : stored::Json(nullptr);
}

std::optional<std::uint64_t> count_in(const stored::Json& value) {
  if (value.is_null()) return std::nullopt;
  return stored::whole_number<std::uint64_t>(value);
}

std::optional<Timestamp> time_in(const stored::Json& value) {
  const std::optional<std::uint64_t> count = count_in(value);
  if (!count) return std::nullopt;
  return Timestamp{std::chrono::microseconds{*count}};
}

RunHistory decode_history(const stored::Json& document) {
  const stored::Json& end = document.at("end");
  RunHistory history{.end = RunEnd{time_in(end.at("time")), end.at("cause"), end.at("fix")}};
  for (const stored::Json& lag : stored::elements(document.at("lags"))) {
    history.lags[lag.at("sink")] = {stored::parsed<Lsn>(lag.at("cursor")).value_or(Lsn{}),
                                    time_in(lag.at("since")).value_or(wall_clock_now())};
  }
  for (const stored::Json& job : stored::elements(document.at("jobs"))) {
    history.jobs.push_back({.id = job.at("id"),
                            .kind = stored::choice_in(job.at("kind"), JobKind::Redrive),
                            .sink = job.at("sink"),
                            .table = job.at("table"),
                            .state = stored::choice_in(job.at("state"), JobState::Replaced),
                            .rows = count_in(job.at("rows")),
                            .faults = stored::whole_number<std::uint64_t>(job.at("faults")),
                            .detail = job.at("detail"),
                            .ended = time_in(job.at("ended"))});
  }
  return history;
}

std::string encode_history(const RunHistory& history) {
  stored::Json lags = stored::Json::array();
  for (const auto& [sink, lag] : history.lags) {
    lags.push_back(
        {{"sink", sink}, {"cursor", lag.cursor.text()}, {"since", stored_time(lag.since)}});
  }
  stored::Json jobs = stored::Json::array();
  for (const JobReport& job : history.jobs) {
    jobs.push_back({{"id", job.id},
                    {"kind", job.kind},
                    {"sink", job.sink},
                    {"table", as_utf8(job.table)},
                    {"state", job.state},
                    {"rows", job.rows ? stored::Json(*job.rows) : stored::Json(nullptr)},
                    {"faults", job.faults},
                    {"detail", as_utf8(job.detail)},
                    {"ended", stored_time(job.ended)}});
  }
  const RunEnd end = history.end.value_or(RunEnd{});
  return stored::text_of(kHistoryFormat, {{"end",
                                           {{"time", stored_time(end.time)},
                                            {"cause", as_utf8(end.cause)},
                                            {"fix", as_utf8(end.fix)}}},
                                          {"lags", std::move(lags)},
                                          {"jobs", std::move(jobs)}});
}

}  // namespace

RunHistory read_history(const std::filesystem::path& state_dir) try {
  return stored::read(state_dir / kHistoryFile, kHistoryFormat, "delete it", decode_history)
      .value_or(RunHistory{});
} catch (const StopError& error) {
  log::debug("the last run's history is passed over: {}", error.cause());
  return {};
}

HistoryKeeper::HistoryKeeper(Monitor& monitor)
    : monitor_{monitor},
      state_dir_{monitor.config()->state_dir},
      history_{read_history(state_dir_)} {
  monitor.inherit(history_.lags, history_.jobs);
  history_.end = {.cause = "the process was killed, has crashed or is frozen",
                  .fix =
                      "see the end of its log, and the system's log for a lack of memory; then "
                      "start `tidemark run`"};
  update();
  thread_ = std::jthread{[this](const std::stop_token& stop) {
    while (sleep_unless_stopped(std::chrono::milliseconds{500}, stop)) update();
  }};
}

void HistoryKeeper::record_end(RunEnd end) {
  thread_ = {};
  history_.end = std::move(end);
  update();
}

void HistoryKeeper::update() try {
  if (auto lags = monitor_.lag_marks()) {
    // A mark stands while its sink does, so that a long outage costs one write.
    for (auto& [sink, lag] : *lags) {
      const auto old = history_.lags.find(sink);
      if (old != history_.lags.end() && old->second.cursor == lag.cursor) lag = old->second;
    }
    history_.lags = std::move(*lags);
  }
  history_.jobs = monitor_.recent_jobs();
  std::erase_if(history_.jobs, [](const JobReport& job) { return !job.has_ended(); });
  std::string text = encode_history(history_);
  if (text == written_) return;
  const File draft{state_dir_ / "history.json.tmp", O_WRONLY | O_CREAT | O_TRUNC};
  draft.write_at(0, text);
  std::filesystem::rename(draft.path(), state_dir_ / kHistoryFile);
  written_ = std::move(text);
} catch (const std::exception& error) {
  log::debug("could not write {}: {}", kHistoryFile, error.what());
}

}  // namespace tidemark
