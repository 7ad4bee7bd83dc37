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
    return name + (source.at("reachable") == true ? " does not exist" : "");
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
  return fmt::format("{}{}",
                     source.at("gtids").is_null() ? "ends at " + word(source.at("wal_end"))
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

std::string load_line(const Json& load) {
  if (load.is_null()) return {};
  const Json& fraction = load.at("fraction");
  return fmt::format(
      "{}{}{} rows",
      load.at("table").is_null() ? "" : "backfill of " + word(load.at("table")) + ", ",
      fraction.is_null() ? "" : fmt::format("{:.0f}%, ", 100 * fraction.get<double>()),
      load.at("rows").dump());
}

}  // namespace

std::string status_text(std::string_view json) {
  const Json status = Json::parse(json);
  std::string text;
  const auto add = [&text](std::string_view label, const std::string& line) {
    if (!line.empty()) text += fmt::format("{:<10} {}\n", label, one_line(line));
  };
  add("pipeline", fmt::format("{}: {}, {}", word(status.at("pipeline")), word(status.at("phase")),
                              status.at("ready") == true ? "ready" : "not ready"));
  const Json& source = status.at("source");
  const bool has_slot = source.value("kind", "postgres") == "postgres";
  add("source",
      fmt::format("{}, {} ends at {}", word(source.at("address")),
                  has_slot ? "WAL" : word(source.at("log_name")), word(source.at("wal_end"))));
  for (const auto& position : status.at("positions").items())
    add(position.key(), word(position.value()));
  const Json& lag = status.at("lag");
  add("lag", lag.at("seconds").is_null()
                 ? "unknown"
                 : (has_slot ? size(lag.at("bytes")) + ", " : "") + time_text(lag.at("seconds")));
  add(has_slot ? "slot" : word(source.at("log_name")),
      has_slot ? slot_line(source) : log_line(source));
  add("journal", journal_line(status.at("journal")));
  add("held by", holder_line(status));
  add("load", load_line(status.at("load")));
  for (const Json& sink : status.at("sinks")) {
    add("sink",
        fmt::format("{}: {}, {} behind{}, {} retries, {} dead letters in this run ({})",
                    word(sink.at("name")), word(sink.at("state")),
                    has_slot ? size(sink.at("lag_bytes")) : time_text(sink.at("lag_seconds")),
                    sink.at("journal_bytes") == 0
                        ? ""
                        : ", " + size(sink.at("journal_bytes")) + " in the journal",
                    sink.at("retries").dump(), sink.at("dead_letters").dump(),
                    word(sink.at("destination"))));
  }
  for (const Json& problem : status.at("problems")) add("problem", word(problem));
  for (const Json& warning : status.at("warnings")) add("warning", word(warning));
  return text;
}

}  // namespace tidemark::api
