// A sink's position says that it shows every commit that starts below it. The caller's LSN may be
// the start of a commit, so the position to wait for is one more. But if the WAL ends just there,
// that is never reached, and no commit starts there either. Only a reading of the source taken
// after the request came can tell the two apart. It also shows that the sinks' positions are still
// of the source's history, and not of a primary that has since been replaced.

#include "api/wait.h"

#include <fmt/core.h>

#include <utility>

#include "core/text.h"
#include "format/json_text.h"
#include "sources/registry.h"
#include "transform/unheld_tables.h"

namespace tidemark::api {
namespace {

using namespace std::chrono_literals;

std::vector<std::string> choose_sinks(const Config& config, std::vector<std::string> names) {
  for (const std::string& name : names) config.require_sink(name);
  if (names.empty())
    std::ranges::transform(config.sinks, std::back_inserter(names), &SinkConfig::name);
  return names;
}

std::vector<TableName> awaited_tables(const Config& config, const std::vector<std::string>& texts) {
  std::vector<TableName> names;
  for (const std::string& text : texts) {
    const auto pattern = TablePattern::parse(text, config.source.naming);
    const auto name = pattern ? pattern->exact() : std::nullopt;
    if (!name)
      throw UsageError{"table is not a table name", "write one such as orders or billing.invoices"};
    names.push_back(*name);
  }
  return names;
}

bool is_sent(const State& state, const std::string& sink, const TableName& table) {
  const CopyRecord* const copy = state.find_copy(sink, table);
  return copy != nullptr && !copy->is_left_out();
}

// The tables that the config means for the sink, and that its position does not speak for.
std::vector<TableProblem> left_out_of(const SinkConfig& sink, const State& state) {
  std::vector<TableProblem> problems = unheld_problems(sink, state);
  for (const TableProblem& problem : state.table_problems) {
    if (!problem.is_followed && !is_sent(state, sink.name, problem.table) &&
        (sink.tables.empty() || any_matches(sink.tables, problem.table)))
      problems.push_back(problem);
  }
  return problems;
}

// What a position in some sinks leaves unsaid.
struct Coverage {
  std::set<std::string> left_out;
  // Why a table that the caller named is not covered.
  std::optional<Problem> obstacle;
};

Coverage coverage_of(const Config& config, const State& state,
                     const std::vector<std::string>& sinks, const std::vector<TableName>& tables) {
  Coverage coverage;
  for (const TableName& table : tables) {
    if (std::ranges::none_of(sinks, [&](const auto& sink) { return is_sent(state, sink, table); }))
      coverage.obstacle = {fmt::format("{} is not sent to sink {}", table.text(), join(sinks)),
                           "correct the name, or see `tidemark status`"};
  }
  for (const SinkConfig& sink : config.sinks) {
    if (std::ranges::count(sinks, sink.name) == 0) continue;
    for (const TableProblem& problem : left_out_of(sink, state)) {
      if (tables.empty()) coverage.left_out.insert(problem.table.text());
      if (std::ranges::count(tables, problem.table) > 0)
        coverage.obstacle = {problem.cause, problem.fix};
    }
  }
  return coverage;
}

ServerReply arrival_reply(Lsn lsn, const std::set<std::string>& left_out) {
  std::vector<std::string> names;
  names.reserve(left_out.size());
  for (const std::string& table : left_out) names.push_back(json_string(as_utf8(table)));
  return {200, fmt::format(R"({{"lsn":"{}"{}}})"
                           "\n",
                           lsn.text(),
                           names.empty() ? "" : fmt::format(R"(,"left_out":[{}])", join(names)))};
}

class Waiter {
 public:
  Waiter(Monitor& monitor, const Parameters& parameters)
      : monitor_{monitor},
        sinks_{choose_sinks(*monitor.config(), parameters.all("sink"))},
        tables_{awaited_tables(*monitor.config(), parameters.all("table"))},
        deadline_{came_ + parameters.timeout(5s)} {
    const std::string text = parameters.one("lsn").value_or("");
    lsn_ = Lsn::parse(text);
    if (source_kind(monitor.config()->source.endpoint.url).has_gtids &&
        position_includes("", text).has_value())
      gtids_ = text;
    if (text != "now" && !lsn_ && gtids_.empty())
      throw UsageError{"lsn is missing, or is not a position",
                       "write now, an LSN such as 0/16B3E08, or for MySQL a GTID"};
  }

  std::optional<ServerReply> operator()() {
    take_reading();
    const std::optional<Coverage> coverage = coverage_on_arrival();
    if (coverage && !coverage->obstacle && lsn_) return arrival_reply(*lsn_, coverage->left_out);
    const Instant now = Clock::now();
    if (now >= deadline_ && coverage && coverage->obstacle)
      throw Refusal{504, coverage->obstacle->cause, coverage->obstacle->fix};
    if (now >= deadline_) throw Refusal{504, why_not(), "wait again, or see `tidemark status`"};
    if (!has_reading_ && (!std::exchange(has_asked_, true) || !gtids_.empty()))
      monitor_.ask_for_reading();
    if (may_stall_ && now >= next_nudge_ && monitor_.with_status([this](const Status& status) {
          return status.stream.received < target_;
        })) {
      monitor_.ask_for_nudge();
      next_nudge_ = now + 1s;
    }
    return std::nullopt;
  }

 private:
  void take_reading() {
    if (has_reading_) return;
    monitor_.with_status([this](const Status& status) {
      if (!status.wal || status.wal->asked < came_ ||
          status.wal->started_at != status.streaming_from)
        return;
      const SourceHealth& wal = *status.wal;
      // A replica may not have applied those GTIDs yet.
      if (!gtids_.empty() && position_includes(wal.position, gtids_) != true) return;
      has_reading_ = true;
      target_ = lsn_ ? wal.beyond(*lsn_) : wal.inserted;
      lsn_ = lsn_.value_or(wal.inserted);
      may_stall_ = wal.may_stall_before(*lsn_);
    });
  }

  [[nodiscard]] std::vector<std::string> behind() const {
    std::vector<std::string> names = sinks_;
    std::erase_if(names,
                  [this](const std::string& sink) { return monitor_.is_visible(sink, target_); });
    return names;
  }

  // Nothing until every sink shows the position.
  [[nodiscard]] std::optional<Coverage> coverage_on_arrival() const {
    const auto keeper = monitor_.state();
    if (!keeper || !has_reading_ || !behind().empty()) return std::nullopt;
    const auto config = monitor_.config();
    Coverage coverage = keeper->read(
        [&](const State& state) { return coverage_of(*config, state, sinks_, tables_); });
    // A table may have been taken up just now, and not be copied yet.
    if (!behind().empty()) return std::nullopt;
    return coverage;
  }

  [[nodiscard]] std::string why_not() const {
    if (!has_reading_ && !gtids_.empty() && monitor_.phase() == Phase::Streaming)
      return "the source lacks that GTID, or does not answer";
    if (!has_reading_ || !lsn_)
      return fmt::format(
          "the pipeline is not streaming, or the source does not answer; the phase is {}",
          phase_name(monitor_.phase()));
    return fmt::format("{} is not visible yet in sink {}; the phase is {}", lsn_->text(),
                       join(behind()), phase_name(monitor_.phase()));
  }

  Monitor& monitor_;
  std::vector<std::string> sinks_;
  std::vector<TableName> tables_;
  Instant came_ = Clock::now();
  Instant deadline_;
  // For lsn=now or a GTID, empty until the source has reported its position.
  std::optional<Lsn> lsn_;
  std::string gtids_;
  Lsn target_;
  bool has_asked_ = false;
  bool has_reading_ = false;
  bool may_stall_ = false;
  // Most commits are flushed and sent before then.
  Instant next_nudge_ = came_ + 10ms;
};

}  // namespace

PendingReply wait_for_position(Monitor& monitor, const ServerRequest& request) {
  return Waiter{monitor, {request, {"lsn", "sink", "table", "timeout"}}};
}

}  // namespace tidemark::api
