#include "verify/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "format/json_text.h"
#include "format/temporal.h"

namespace tidemark {
namespace {

std::string verdict_text(const TableVerdict& table) {
  std::string text = fmt::format("sink {}: {}: ", table.sink, table.table.text());
  if (!table.skipped.empty())
    return fmt::format("{}not compared, because {}\n", text, table.skipped);
  text += table.faults() == 0
              ? fmt::format("{} rows, equal", table.rows)
              : fmt::format("{} rows, {} missing, {} extra, {} different", table.rows,
                            table.missing, table.extra, table.different);
  if (table.changing > 0)
    text += fmt::format(", apart from {} with changes on their way", table.changing);
  if (table.shared) text += "; shared, so rows that the source lacks are passed over";
  text += table.repaired ? "; repaired\n" : "\n";
  for (const auto& [kind, key, columns] : table.samples) {
    text += fmt::format("  {} {}{}{}\n", kind, key, columns.empty() ? "" : " in ", join(columns));
  }
  return text;
}

std::string verdict_json(const TableVerdict& table) {
  std::vector<std::string> samples;
  for (const auto& [kind, key, columns] : table.samples) {
    std::vector<std::string> names(columns.size());
    std::ranges::transform(columns, names.begin(), json_string);
    samples.push_back(
        fmt::format(R"({{"kind":"{}","key":{},"columns":[{}]}})", kind, key, join(names, ",")));
  }
  return fmt::format(
      R"({{"sink":{},"schema":{},"table":{},"skipped":{},"rows":{},"missing":{},"extra":{},"different":{},"changing":{},"repaired":{},"shared":{},"samples":[{}]}})",
      json_string(table.sink), json_string(table.table.schema), json_string(table.table.table),
      table.skipped.empty() ? "null" : json_string(table.skipped), table.rows, table.missing,
      table.extra, table.different, table.changing, table.repaired, table.shared,
      join(samples, ","));
}

}  // namespace

bool VerifyReport::found_faults() const {
  return !unfollowed.empty() ||
         std::ranges::any_of(tables, [](const TableVerdict& table) { return table.faults() > 0; });
}

bool VerifyReport::compared_anything() const {
  return std::ranges::any_of(tables,
                             [](const TableVerdict& table) { return table.skipped.empty(); });
}

std::uint64_t VerifyReport::unrepaired_rows() const {
  std::uint64_t rows = 0;
  for (const TableVerdict& table : tables) rows += table.repaired ? 0 : table.faults();
  return rows;
}

std::string VerifyReport::summary() const {
  const auto counted = [](std::uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  };
  std::uint64_t repaired = 0;
  std::vector<const TableVerdict*> skipped;
  for (const TableVerdict& table : tables) {
    repaired += table.repaired ? table.faults() : 0;
    if (!table.skipped.empty()) skipped.push_back(&table);
  }
  std::vector<std::string> parts{"compared " + counted(tables.size() - skipped.size(), "table")};
  if (unrepaired_rows() > 0) parts.push_back("found " + counted(unrepaired_rows(), "wrong row"));
  if (repaired > 0) parts.push_back("repaired " + counted(repaired, "row"));
  if (compared_anything() && unrepaired_rows() + repaired == 0)
    parts.emplace_back("found no difference");
  if (!skipped.empty()) {
    parts.push_back(fmt::format("passed over {} ({}: {})", counted(skipped.size(), "table"),
                                skipped.front()->table.text(), skipped.front()->skipped));
  }
  if (!unfollowed.empty()) parts.push_back("cannot follow " + counted(unfollowed.size(), "table"));
  return join(parts, "; ");
}

std::string VerifyReport::text() const {
  std::string all;
  for (const TableVerdict& table : tables) all += verdict_text(table);
  for (const TableProblem& problem : unfollowed)
    all += fmt::format("{}. Fix: {}\n", problem.cause, problem.fix);
  return all;
}

std::string VerifyReport::json() const {
  Buffer when;
  write_iso_instant(when, time);
  std::vector<std::string> parts(tables.size());
  std::ranges::transform(tables, parts.begin(), verdict_json);
  std::vector<std::string> problems;
  problems.reserve(unfollowed.size());
  for (const TableProblem& problem : unfollowed) {
    problems.push_back(fmt::format(
        R"({{"schema":{},"table":{},"cause":{},"fix":{}}})", json_string(problem.table.schema),
        json_string(problem.table.table), json_string(problem.cause), json_string(problem.fix)));
  }
  return fmt::format(R"({{"format":1,"time":"{}","equal":{},"tables":[{}],"unfollowed":[{}]}})"
                     "\n",
                     when.view(), compared_anything() && !found_faults(), join(parts, ","),
                     join(problems, ","));
}

}  // namespace tidemark
