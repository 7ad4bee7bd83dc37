#include "cli/init/draft.h"

#include <fmt/core.h>

#include "cli/config_reader.h"
#include "cli/init/inventory.h"
#include "cli/init/secret_url.h"
#include "cli/init/sink_section.h"
#include "cli/init/source_section.h"
#include "cli/init/toml_text.h"
#include "sinks/registry.h"

namespace tidemark::init {
namespace {

constexpr std::string_view kPreamble =
    R"(# Written by `tidemark init`. docs/reference/configuration.md has every key.
# A setting that follows a "#" with no space is off. Remove the "#" to turn it on.

# Names the pipeline's state, and in PostgreSQL its replication slot and publication.
)";

constexpr std::string_view kApiHints = R"(
# Serve the status page, the metrics and the HTTP API.
#[api]
#listen = "127.0.0.1:8080"
)";

void note_tables(const std::vector<FoundTable>& tables, Draft& draft) {
  for (const FoundTable& table : tables) {
    if (table.obstacle) {
      draft.problems.push_back(
          {fmt::format("{} is left out: {}", table.name.text(), table.obstacle->cause),
           table.obstacle->fix});
    }
    if (table.has_sensitive_names()) draft.suggests_rules = true;
  }
}

}  // namespace

Draft draft_config(const Setting& settings, const std::stop_token& stop) {
  const Config config = read_config(settings);
  const std::vector<FoundTable> tables = find_tables(config, stop);
  Draft draft;
  const auto noting_variable = [&draft](SecretUrl url) {
    if (!url.variable.empty()) draft.variables.push_back(url.variable + " to " + url.meaning);
    return url;
  };
  draft.text =
      fmt::format("{}name = {}\n\n[source]\n{}{}", kPreamble, string_value(config.name),
                  noting_variable(hide_secrets(config.source.endpoint.url, "source")).lines(),
                  table_keys(config.source, tables));
  bool takes_rules = false;
  for (const Setting& sink : settings.find("sinks")->members()) {
    const std::string& url = sink.find("url")->string();
    draft.text += sink_section(sink, noting_variable(hide_secrets(url, sink.key(), sink_kind(url))),
                               config, tables);
    takes_rules = takes_rules || sink.find("create_tables") == nullptr;
  }
  draft.text += kApiHints;
  note_tables(tables, draft);
  draft.suggests_rules = draft.suggests_rules && takes_rules;
  add_new(source_problems(config, tables, stop), draft.problems);
  return draft;
}

}  // namespace tidemark::init
