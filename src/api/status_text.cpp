#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "api/status_report.h"
#include "core/text.h"

namespace tidemark::api {
namespace {

using Json = nlohmann::ordered_json;

std::string word(const Json& value) {
  return value.is_string() ? value.get<std::string>() : "unknown";
}
std::string size(const Json& value) {
  return value.is_null() ? "unknown" : size_text(value.get<std::uint64_t>());
}

std::string slot_line(const Json& source) {
  const std::string name = source.at("slot");
  if (source.at("retained_bytes").is_null())
    return name +
           (source.at("reachable") == true ? " does not exist" : " keeps an unknown amount of WAL");
  const Json& budget = source.at("wal_budget_bytes");
  return fmt::format("{} keeps {} of WAL{} ({})", name, size(source.at("retained_bytes")),
                     budget.is_null() ? ", with no limit" : ", of " + size(budget) + " allowed",
                     word(source.at("wal_status")));
}

std::string time_text(const Json& seconds) {
  return seconds.is_null() ? "unknown"
                           : duration_text(std::chrono::round<Duration>(
                                 std::chrono::duration<double>{seconds.get<double>()}));
}

std::string log_line(const Json& source) {
  const Json& margin = source.at("log_margin_seconds");
  if (source.at("reachable") != true) return "unknown";
  return fmt::format("{}{}",
                     source.at("gtids").is_null() ? "ends at " + word(source.at("end_in_words"))
                                                  : "has GTIDs " + word(source.at("gtids")),
                     margin.is_null()
                         ? ""
                         : ", and keeps what is needed for at least " +
                               duration_text(std::chrono::seconds{margin.get<std::int64_t>()}));
}

std::string journal_line(const Json& journal) {
  if (journal.at("bytes") == 0) return {};
  return fmt::format("{} of {}{}", size(journal.at("bytes")), size(journal.at("max_bytes")),
                     journal.at("holds_backlog") == true ? ", in place of the source's log" : "");
}

std::string holder_line(const Json& status) {
  if (const Json& holder = status.at("held_by"); !holder.is_null())
    return fmt::format("sink {}: {}", word(holder.at("sink")), word(holder.at("reason")));
  const Json& source = status.at("source");
  if (source.at("retained_bytes").is_null()) return {};
  if (status.at("phase") == "loading") return "the load";
  if (status.at("phase") != "stopped" && status.at("phase") != "standing_by") return {};
  return source.at("slot_active") == true ? "another instance, which is reading the slot"
                                          : "nothing reads the slot";
}

std::string job_line(const Json& job) {
  std::string line = word(job.at("kind"));
  if (!job.at("table").is_null()) line += " of " + word(job.at("table"));
  if (!job.at("sink").is_null()) line += ", sink " + word(job.at("sink"));
  line += ": " + word(job.at("state"));
  if (!job.at("ended").is_null()) line += " at " + word(job.at("ended"));
  if (const Json& fraction = job.at("fraction"); !fraction.is_null())
    line += fmt::format(", {:.0f}%", 100 * fraction.get<double>());
  if (!job.at("rows").is_null()) line += fmt::format(", {} rows", job.at("rows").dump());
  if (!job.at("detail").is_null()) line += fmt::format(" ({})", word(job.at("detail")));
  return job.at("fix").is_null() ? line : line + ". Fix: " + word(job.at("fix"));
}

std::string sink_line(const Json& sink, bool has_slot) {
  const Json& journal = sink.at("journal_bytes");
  const Json& lag = sink.at(has_slot ? "lag_bytes" : "lag_seconds");
  return fmt::format(
      "{}: {}, {}{}, {} retries, {} dead letters ({})", word(sink.at("name")),
      word(sink.at("state")),
      lag.is_null() ? "lag unknown" : (has_slot ? size(lag) : time_text(lag)) + " behind",
      journal.is_null() || journal == 0 ? "" : ", " + size(journal) + " in the journal",
      sink.at("retries").dump(), sink.at("dead_letters_waiting").dump(),
      word(sink.at("destination")));
}

// Why it failed is among the problems, with the fix.
std::string stop_line(const Json& last_run) {
  if (last_run.is_null()) return {};
  return fmt::format(
      "{}{}", last_run.at("fix").is_null() ? word(last_run.at("cause")) : "the last run failed",
      last_run.at("ended").is_null() ? "" : " at " + word(last_run.at("ended")));
}

}  // namespace

std::string status_text(std::string_view json) {
  constexpr int kMostEndedJobs = 5;
  const Json status = Json::parse(json);
  std::string text;
  const auto add = [&text](std::string_view label, const std::string& line) {
    if (!line.empty()) text += fmt::format("{:<10} {}\n", label, one_line(line));
  };
  add("pipeline", fmt::format("{}: {}, {}", word(status.at("pipeline")), word(status.at("phase")),
                              status.at("ready") == true ? "ready" : "not ready"));
  add("stopped", stop_line(status.at("last_run")));
  const Json& source = status.at("source");
  const bool has_slot = source.at("kind") == "postgres";
  const std::string log_name = source.at("log_name");
  add("source",
      fmt::format("{}, {}", word(source.at("address")),
                  source.at("reachable") == true
                      ? fmt::format("{} ends at {}", log_name, word(source.at("end_in_words")))
                      : "no answer"));
  for (const auto& position : status.at("positions_in_words").items())
    add(position.key(), word(position.value()));
  const Json& lag = status.at("lag");
  add("lag", lag.at("seconds").is_null()
                 ? "unknown"
                 : (has_slot ? size(lag.at("bytes")) + ", " : "") + time_text(lag.at("seconds")));
  add(has_slot ? "slot" : log_name, has_slot ? slot_line(source) : log_line(source));
  add("journal", journal_line(status.at("journal")));
  add("held by", holder_line(status));
  for (const Json& sink : status.at("sinks")) add("sink", sink_line(sink, has_slot));
  int ended = 0;
  for (const Json& job : status.at("jobs")) {
    if (job.at("ended").is_null() || ++ended <= kMostEndedJobs) add("job", job_line(job));
  }
  for (const Json& problem : status.at("problems")) add("problem", word(problem));
  for (const Json& warning : status.at("warnings")) add("warning", word(warning));
  return text;
}

}  // namespace tidemark::api
