#include "cli/init/source_section.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/init/toml_text.h"
#include "core/text.h"

namespace tidemark::init {
namespace {

// To two significant digits, since it is an estimate.
std::string rough_count(std::uint64_t rows) {
  std::uint64_t unit = 1;
  while (rows / unit >= 100) unit *= 10;
  std::string digits = std::to_string((rows + (unit / 2)) / unit * unit);
  for (std::size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, ",");
  return fmt::format("about {} row{}", digits, rows == 1 ? "" : "s");
}

std::string facts_of(const FoundTable& table) {
  std::vector<std::string> facts{table.key.empty() ? "no key"
                                                   : fmt::format("key ({})", join(table.key))};
  if (table.rows > 0) facts.push_back(rough_count(table.rows));
  return join(facts);
}

std::string obstacle_lines(const Problem& obstacle) {
  return fmt::format("  {}  {}", comment("The next table cannot be followed: " + obstacle.cause),
                     comment("Fix: " + obstacle.fix));
}

}  // namespace

std::string table_keys(const SourceConfig& source, const std::vector<FoundTable>& tables) {
  std::vector<TablePattern> globs = source.tables;
  std::erase_if(globs, [](const TablePattern& pattern) { return pattern.exact().has_value(); });
  std::string listed;
  std::string matched;
  std::string excluded;
  for (const FoundTable& table : tables) {
    const std::string name = listed_name(table.name, source.naming);
    const bool is_matched = any_matches(globs, table.name);
    if (table.obstacle) {
      (is_matched ? excluded : listed) +=
          fmt::format("{}  {}{},\n", obstacle_lines(*table.obstacle), is_matched ? "" : "#",
                      string_value(name));
    } else if (is_matched) {
      matched += "  " + comment(fmt::format("  {}: {}", name, facts_of(table)));
    } else {
      listed += fmt::format("  {},  {}", string_value(name), comment(facts_of(table)));
    }
  }
  for (const TablePattern& glob : globs)
    listed += fmt::format("  {},\n", string_value(glob.text()));
  if (!matched.empty())
    listed +=
        "  # A pattern also takes in tables that are made later. These match now:\n" + matched;
  return fmt::format(
      "{}tables = [\n{}]\n{}",
      globs.empty() ? comment(R"(To take in tables that are made later, list a glob such as "*".)")
                    : "",
      listed, excluded.empty() ? "" : fmt::format("exclude_tables = [\n{}]\n", excluded));
}

}  // namespace tidemark::init
