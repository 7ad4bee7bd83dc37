#include "status/copy_findings.h"

#include <fmt/core.h>

#include <algorithm>

#include "format/temporal.h"
#include "transform/suspected_copies.h"

namespace tidemark {
namespace {

constexpr std::size_t kMostCopiesNamed = 3;

// As one argument of a command that is pasted into a shell.
std::string shell_argument(const TableName& table) {
  std::string name = table.text();
  if (name.find('"') == std::string::npos) return name;
  std::string quoted = "'";
  for (const char c : name) quoted += c == '\'' ? R"('\'')" : std::string{c};
  return quoted + '\'';
}

bool says_equal(const Verdict& verdict) {
  return verdict.repaired || verdict.missing + verdict.extra + verdict.different == 0;
}

// A verdict on the copy as it is now takes the place of its drift.
std::optional<Finding> what_is_wrong(const CopyName& name, const CopyFigures& copy,
                                     const Status& status) {
  const auto found = status.verdicts.find(name);
  const bool has_verdict = found != status.verdicts.end() && found->second.version == copy.version;
  if (has_verdict ? says_equal(found->second) : copy.drift.empty()) return std::nullopt;
  const auto& [sink, table] = name;
  Finding finding{.cause = fmt::format("sink {}: {} ", sink, table.text()),
                  .sink = sink,
                  .table = table,
                  .actions = {has_verdict ? "repair" : "backfill"}};
  const std::string repair =
      fmt::format("`tidemark verify --repair --sink {} --table {}`", sink, shell_argument(table));
  if (has_verdict) {
    const Verdict& verdict = found->second;
    finding.cause += fmt::format("has {} missing, {} extra and {} different rows", verdict.missing,
                                 verdict.extra, verdict.different);
    finding.fix = repair;
  } else {
    finding.cause += copy.drift;
    finding.fix = fmt::format("`tidemark backfill {} --sink {}`, or if the table has no key, {}",
                              shell_argument(table), sink, repair);
  }
  return finding;
}

void assess_tables_of(const Status& status, std::size_t index, Assessment& result) {
  const std::string& sink = status.config->sinks[index].name;
  std::vector<TableName> incomplete;
  std::size_t wrong = 0;
  for (const auto& [name, copy] : status.copies) {
    if (name.first != sink) continue;
    std::optional<Finding> finding = what_is_wrong(name, copy, status);
    if (finding) result.wrong_copies.insert(name);
    if (copy.work >= CopyFigures::Work::RequiredBackfill) {
      incomplete.push_back(name.second);
    } else if (finding && ++wrong <= kMostCopiesNamed) {
      result.findings.push_back(std::move(*finding));
    }
  }
  result.sinks[index].has_wrong_copy = wrong > 0;
  result.sinks[index].is_loading = !incomplete.empty();
  if (wrong > kMostCopiesNamed) {
    result.findings.push_back(
        {.cause = fmt::format("sink {}: {} tables in all differ from the source", sink, wrong),
         .fix = fmt::format("`tidemark verify --repair --sink {}`", sink),
         .sink = sink,
         .actions = {"repair"}});
  }
  if (incomplete.empty()) return;
  result.findings.push_back(
      {.level = Finding::Level::Pending,
       .cause =
           fmt::format("sink {}: {} not fully loaded yet", sink,
                       incomplete.size() == 1 ? incomplete.front().text() + " is"
                                              : fmt::format("{} tables are", incomplete.size())),
       .sink = sink});
}

// A verify that began after a table's last dead letter, and found or made the copy equal, shows
// that the rows have arrived since.
bool has_caught_up(const CopyName& name, std::string_view last_letter, const Status& status) {
  const auto found = status.verdicts.find(name);
  if (found == status.verdicts.end()) return false;
  Buffer began;
  write_iso_instant(began, found->second.time);
  return began.view() > last_letter && says_equal(found->second);
}

void assess_dead_letters(const Status& status, std::size_t index, Assessment& result) {
  const SinkConfig& sink = status.config->sinks[index];
  const SinkFigures& figures = status.sinks[index];
  if (figures.dead_letters_total == figures.dead_letters_seen &&
      std::ranges::all_of(figures.dead_letters.latest, [&](const auto& table) {
        return has_caught_up({sink.name, table.first}, table.second, status);
      }))
    return;
  const std::uint64_t count = figures.dead_letters_waiting();
  result.sinks[index].lacks_rows = true;
  result.findings.push_back(
      {.cause = fmt::format("sink {} has {} dead letter{} in {}", sink.name, count,
                            count == 1 ? "" : "s", sink.dead_letter_file.string()),
       .fix = fmt::format(
           "remove the cause that the file gives for each, then run `tidemark redrive --sink {}`{}"
           "; or move that file away to go without those rows",
           sink.name,
           sink.sink->capabilities().mirrors_tables ? " or `tidemark verify --repair`" : ""),
       .sink = sink.name,
       .actions = {"redrive"}});
}

void assess_missed_events(const Status& status, std::size_t index, Assessment& result) {
  const std::string& sink = status.config->sinks[index].name;
  for (const auto& [outbox, reason] : status.sinks[index].missed_events) {
    result.sinks[index].lacks_rows = true;
    result.findings.push_back(
        {.cause = fmt::format("sink {} may lack events of outbox {}: {}", sink, outbox, reason),
         .fix = fmt::format("insert any such events into the outbox again, first deleting those of "
                            "their rows that are still there, then run `tidemark acknowledge "
                            "--sink {}`. The sink never gets the ones that you do not insert again",
                            sink),
         .sink = sink,
         .actions = {"acknowledge"}});
  }
}

}  // namespace

void assess_copies(const Status& status, Assessment& result) {
  for (std::size_t i = 0; i < status.sinks.size(); ++i) assess_tables_of(status, i, result);
  for (const TableProblem& problem : status.table_problems) {
    Finding finding{.cause = problem.cause, .fix = problem.fix, .table = problem.table};
    if (is_inheritance_warning(problem)) finding.level = Finding::Level::Warning;
    result.findings.push_back(std::move(finding));
  }
  for (std::size_t i = 0; i < status.sinks.size(); ++i) {
    assess_dead_letters(status, i, result);
    assess_missed_events(status, i, result);
  }
}

}  // namespace tidemark
