#include "cli/flags.h"

#include <fmt/core.h>

#include "cli/named_file.h"
#include "cli/toml_reader.h"
#include "core/error.h"
#include "sinks/registry.h"
#include "sources/registry.h"

namespace tidemark {
namespace {

// State is kept by sink name, so these are named for their kind: file, file_2, and so on.
void replace_sinks(Setting& root, const std::vector<std::string>& urls) {
  Setting& sinks = root.set("sinks", "--sink", Setting::Section{});
  for (const std::string& url : urls) {
    const std::string kind{sink_kind(url).empty() ? "sink" : sink_kind(url)};
    std::string name = kind;
    for (int n = 2; sinks.find(name) != nullptr; ++n) name = fmt::format("{}_{}", kind, n);
    sinks.section(name).set("url", "--sink", url);
  }
}

void create_tables_in(Setting& sinks) {
  bool has_any = false;
  for (const Setting& sink : sinks.members()) {
    const Setting* const url = sink.find("url");
    if (url == nullptr || sink_kind(url->string()) != "postgres") continue;
    sinks.section(sink.key()).set("create_tables", "--create-tables", std::string{"full"});
    has_any = true;
  }
  if (!has_any)
    throw UsageError{"--create-tables is for a PostgreSQL sink",
                     "add --sink postgres://HOST/DATABASE"};
}

}  // namespace

Setting gather_settings(const PipelineFlags& flags) {
  Setting root = flags.config_file
                     ? parse_toml(read_named_file(*flags.config_file), *flags.config_file)
                     : Setting{"", "", "the command line", Setting::Section{}};
  if (flags.name) root.set("name", "--name", *flags.name);
  if (flags.state_dir) root.set("state_dir", "--state-dir", *flags.state_dir);
  // Always there, since the token may come from the environment.
  Setting& api = root.section("api");
  if (flags.listen) api.set("listen", "--listen", *flags.listen);
  if (flags.log_format) root.section("log").set("format", "--log-format", *flags.log_format);
  if (flags.log_level) root.section("log").set("level", "--log-level", *flags.log_level);

  Setting& source = root.section("source");
  if (flags.source) source.set("url", "--source", *flags.source);
  if (!flags.tables.empty()) {
    Setting::List tables;
    for (const std::string& table : flags.tables) {
      tables.emplace_back("", fmt::format("'{}'", table), "--table", table);
    }
    source.set("tables", "--table", std::move(tables));
  }

  if (!flags.sinks.empty()) replace_sinks(root, flags.sinks);
  if (root.section("sinks").members().empty()) replace_sinks(root, {"stdout:"});
  if (flags.format) {
    Setting& sinks = root.section("sinks");
    for (const Setting& sink : sinks.members()) {
      if (takes_format(sink)) sinks.section(sink.key()).set("format", "--format", *flags.format);
    }
  }
  if (flags.create_tables) create_tables_in(root.section("sinks"));
  if (const Setting* const url = root.find("source")->find("url"))
    root.set_naming(source_naming(url->string()));
  return root;
}

}  // namespace tidemark
