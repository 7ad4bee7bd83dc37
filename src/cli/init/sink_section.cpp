#include "cli/init/sink_section.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "cli/init/sink_hints.h"
#include "cli/init/toml_text.h"
#include "core/error.h"
#include "core/text.h"
#include "sinks/registry.h"

namespace tidemark::init {
namespace {

// Takes the tables without a key out of `tables`, and gives the key that does so in the config.
std::string keep_keyed_tables(const std::string& sink, const Naming& naming,
                              std::vector<FoundTable>& tables) {
  std::vector<std::string> keyed;
  std::vector<std::string> keyless;
  for (const FoundTable& table : tables)
    (table.key.empty() ? keyless : keyed).push_back(listed_name(table.name, naming));
  if (keyless.empty()) return {};
  if (keyed.empty()) {
    throw StopError{fmt::format("sink {} holds rows by their keys, and there is none in {}", sink,
                                join(keyless)),
                    "add a primary key, or choose other tables"};
  }
  std::erase_if(tables, [](const FoundTable& table) { return table.key.empty(); });
  return fmt::format(
      "{}tables = {}\n",
      comment("This sink holds rows by their keys, so it cannot take " + join(keyless) + '.'),
      list_value(keyed));
}

// Turns a table's name into one that a search index may have.
std::string flat_name(const std::string& name) {
  std::string flat = one_line(name);
  std::ranges::replace_if(
      flat, [](char c) { return std::string_view{R"(\/*?"<>|,#: )"}.find(c) != std::string::npos; },
      '_');
  return flat.find_first_of("-_+.") == 0 ? 't' + flat : flat;
}

// Renames each table whose own name is unfit or taken. The default schema has the first pick.
std::string renames(std::vector<FoundTable> tables, const Naming& naming) {
  std::ranges::sort(tables, {}, [&](const FoundTable& table) {
    const bool keeps_its_name = table.name.schema == naming.default_schema &&
                                flat_name(table.name.table) == table.name.table;
    return std::pair{!keeps_its_name, table.name};
  });
  std::set<std::string> taken;
  std::string lines;
  for (const FoundTable& table : tables) {
    const std::string longer = flat_name(table.name.schema + '_' + table.name.table);
    std::string name = flat_name(table.name.table);
    for (int n = 1; !taken.insert(ascii_lower(name)).second; ++n)
      name = n == 1 ? longer : fmt::format("{}_{}", longer, n);
    if (name == table.name.table) continue;
    lines += fmt::format("rename.{} = {}\n", quoted_text(listed_name(table.name, naming)),
                         string_value(name));
  }
  if (lines.empty()) return {};
  return comment("These tables' names would clash in this sink, or are not allowed in it.") + lines;
}

// The config keys without which the sink could not start on an empty destination.
std::string required_keys(std::string_view kind, bool is_full_copy, const std::string& pipeline) {
  if (kind == "rabbitmq") {
    return comment("A message that no queue takes holds this sink up, so it makes one.") +
           fmt::format("queues.tidemark_{0}.bindings = [\"{0}.#\"]\n", pipeline);
  }
  if (kind != "postgres") return {};
  if (is_full_copy)
    return comment("Copy the whole schema, for a cut-over.") + "create_tables = \"full\"\n";
  return comment(
             R"(Create missing tables, with their columns and key. "full" copies the schema.)") +
         "create_tables = true\n";
}

std::string hiding_rule(const std::string& sink, const FoundTable& table, const Naming& naming) {
  if (!table.has_sensitive_names()) return {};
  std::string rule = fmt::format("#[[sinks.{}.shape]]\n#tables = {}\n", sink,
                                 list_value({listed_name(table.name, naming)}));
  if (!table.sensitive.empty()) {
    rule += fmt::format("#exclude = {}\n",
                        list_value({table.sensitive.begin(), table.sensitive.end()}));
  }
  for (const std::string& column : table.sensitive_in_key)
    rule += fmt::format("#mask.{} = {{ hash = \"${{MASK_KEY}}\" }}\n", quoted_text(column));
  return rule;
}

std::string hiding_rules(const std::string& sink, const std::vector<FoundTable>& tables,
                         const Naming& naming) {
  std::vector<std::string> rules;
  rules.reserve(tables.size());
  for (const FoundTable& table : tables) rules.push_back(hiding_rule(sink, table, naming));
  std::erase(rules, "");
  if (rules.empty()) return {};
  return '\n' +
         comment("These names look sensitive. The sink gets them unless you turn their rule on.") +
         join(rules, "\n");
}

}  // namespace

std::string sink_section(const Setting& sink, const SecretUrl& url, const Config& config,
                         std::vector<FoundTable> tables) {
  const SinkHints& hints = hints_for(sink_kind(sink.find("url")->string()));
  const Naming& naming = config.source.naming;
  const bool is_full_copy = sink.find("create_tables") != nullptr;
  std::erase_if(tables, [](const FoundTable& table) { return table.obstacle.has_value(); });

  std::string text = fmt::format("\n# {} See docs/reference/{}.md.\n[sinks.{}]\n{}", hints.summary,
                                 hints.page, sink.key(), url.lines());
  if (hints.needs_keys) text += keep_keyed_tables(sink.key(), naming, tables);
  if (hints.has_flat_names) text += renames(tables, naming);
  text += required_keys(hints.kind, is_full_copy, config.name);
  text += hints.keys;
  // A full copy refuses rules.
  if (!is_full_copy) text += hiding_rules(sink.key(), tables, naming);
  return text;
}

}  // namespace tidemark::init
