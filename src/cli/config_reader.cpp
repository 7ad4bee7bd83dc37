#include "cli/config_reader.h"

#include <algorithm>
#include <map>

#include "cli/document_settings.h"
#include "cli/operations_settings.h"
#include "cli/sink_settings.h"
#include "core/name_settings.h"
#include "core/text.h"
#include "os/process.h"
#include "sinks/sink.h"
#include "sources/registry.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kDefaultPrefix = "tidemark_";
constexpr std::size_t kLongestServerName = 63;
constexpr std::size_t kMostRows = 10'000'000;

// The server allows nothing else in a slot's name.
std::string read_slot_name(const Setting& setting, std::size_t longest) {
  const std::string& name = setting.string();
  if (name.empty() || name.size() > longest ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    setting.reject("is not a valid name",
                   fmt::format("use 1 to {} lower-case letters, digits and underscores", longest));
  }
  return name;
}

std::map<TableName, TableFilter> read_filters(const Setting& source) {
  std::map<TableName, TableFilter> filters;
  for (const auto& [table, rows] : read_by_table(source.find("row_filters"))) {
    filters[table].rows = rows->nonempty_string();
  }
  for (const auto& [table, columns] : read_by_table(source.find("columns"))) {
    if (columns->list().empty()) columns->reject("is empty", "list the columns, or remove it");
    for (const Setting& column : columns->list()) {
      filters[table].columns.push_back(read_column_name(column.string(), column));
    }
  }
  return filters;
}

// Keeps a last space that is escaped, as one in a password is.
std::string_view trim_connection_string(std::string_view text) {
  const std::string_view trimmed = trim(text);
  const std::size_t backslashes = trimmed.size() - (trimmed.find_last_not_of('\\') + 1);
  return backslashes % 2 == 0 ? trimmed : text.substr(text.find(trimmed), trimmed.size() + 1);
}

std::string read_source_url(const Setting& source) {
  if (const Setting* const url = source.find("url")) {
    std::string text{trim_connection_string(url->string())};
    if (const auto problem = source_url_problem(text)) {
      url->reject(*problem, fmt::format("write {}, percent-encoding the password, or take it from "
                                        "${{VARIABLE}} in a config file",
                                        source_kind(text).example_url));
    }
    return text;
  }
  if (!environment_names_a_source()) {
    source.reject("has no url",
                  "add -c FILE, --source postgres://user@host/database, or url under [source]");
  }
  return {};
}

void read_wal_budget(const Setting& section, SourceConfig& source) {
  if (const auto* s = section.find("wal_budget")) source.wal_budget = s->size(kMiB, kGiB * kMiB);
  section.read_choice("on_wal_budget", source.on_wal_budget, {"journal", "warn", "drop_slot"});
  if (source.on_wal_budget == OnWalBudget::DropSlot && !source.wal_budget)
    section.reject("would drop the slot, and has no wal_budget", R"(add wal_budget = "50GiB")");
}

[[noreturn]] void refuse_for(const SourceKind& kind, const Setting& setting) {
  setting.reject(fmt::format("does not apply to a {} source", kind.title),
                 fmt::format("remove it; see {}", kind.manual));
}

void read_keys_of_one_kind(const Setting& section, SourceConfig& source) {
  const SourceKind& kind = source_kind(source.endpoint.url);
  for (const char* const key :
       {"partition_names", "row_filters", "columns", "publication", "streaming", "catch_up",
        "catch_up_window", "catch_up_workers", "failover", "wal_budget", "on_wal_budget",
        "cascades", "start_after", "spill_limit", "timeout"}) {
    const Setting* const given = section.find(key);
    if (given != nullptr && kind.own_keys.find(fmt::format(" {} ", key)) == std::string_view::npos)
      refuse_for(kind, *given);
  }
  source.naming = section.naming();
  section.read_choice("cascades", source.mends_cascades, {"refuse", "backfill"});
  section.read_text("start_after", source.start_after);
  const Setting* const start = section.find("start_after");
  if (start != nullptr && kind.has_gtids && !position_includes("", source.start_after).has_value())
    start->reject("is not a GTID set", "write it as gtid_executed or gtid_binlog_pos shows it");
  if (start != nullptr && !kind.has_gtids && !Lsn::parse(source.start_after))
    start->reject("is not a position", "write it as an event's lsn, such as 6B35EC10/1");
}

SourceConfig read_source(const Setting& source, const Config& config) {
  source.allow_only({"url",
                     "tables",
                     "exclude_tables",
                     "partition_names",
                     "row_filters",
                     "columns",
                     "slot",
                     "publication",
                     "snapshot",
                     "on_gap",
                     "on_drift",
                     "load_workers",
                     "streaming",
                     "catch_up",
                     "catch_up_window",
                     "catch_up_workers",
                     "spill_dir",
                     "spill_limit",
                     "timeout",
                     "failover",
                     "wal_budget",
                     "on_wal_budget",
                     "password_command",
                     "cascades",
                     "start_after"});
  const std::string default_name = fmt::format("{}{}", kDefaultPrefix, config.name);
  SourceConfig result{.endpoint = {read_source_url(source), PasswordCommand{source}},
                      .filters = read_filters(source),
                      .slot = default_name,
                      .publication = default_name,
                      .spill_dir = config.state_dir};
  if (const auto* s = source.find("tables")) result.tables = read_patterns(*s);
  if (const auto* s = source.find("exclude_tables")) result.exclude_tables = read_patterns(*s);
  source.read_choice("partition_names", result.name_partitions, {"root", "published"});
  if (const auto* s = source.find("slot")) result.slot = read_slot_name(*s, kLongestServerName);
  if (const auto* s = source.find("publication")) {
    result.publication = s->nonempty_string();
    if (result.publication.size() > kLongestServerName) {
      s->reject("is too long", "use 63 bytes or less");
    }
  }
  source.read_choice("snapshot", result.snapshot, {"initial", "never", "with_new_slot", "online"});
  // Whoever has turned loads off does not expect a table to be sent again.
  if (result.snapshot == SnapshotMode::Never || result.snapshot == SnapshotMode::WithNewSlot)
    result.on_drift = OnDrift::Warn;
  source.read_choice("on_drift", result.on_drift, {"backfill", "stop", "warn"});
  source.read_choice("on_gap", result.on_gap, {"stop", "reload"});
  if (const auto* s = source.find("load_workers")) result.load_workers = s->count(1, 64);
  source.read_flag("streaming", result.streaming);
  source.read_flag("catch_up", result.catch_up);
  if (const auto* s = source.find("catch_up_window"))
    result.catch_up_window = s->size(kMiB, 64 * kGiB);
  if (const auto* s = source.find("catch_up_workers")) result.catch_up_workers = s->count(1, 8);
  if (const auto* s = source.find("spill_dir")) result.spill_dir = s->nonempty_string();
  if (const auto* s = source.find("spill_limit")) result.spill_limit = s->size(kKiB, kGiB * kMiB);
  if (const auto* s = source.find("timeout")) result.timeout = s->duration(1s);
  source.read_flag("failover", result.failover);
  read_wal_budget(source, result);
  read_keys_of_one_kind(source, result);
  return result;
}

void read_batch(const Setting& batch, Config& config) {
  batch.allow_only({"max_rows", "max_bytes", "max_transactions", "linger", "memory"});
  if (const auto* s = batch.find("max_rows")) config.batch.max_rows = s->count(1, kMostRows);
  if (const auto* s = batch.find("max_bytes")) config.batch.max_bytes = s->size(1, kGiB);
  if (const auto* s = batch.find("max_transactions")) {
    config.batch.max_transactions = s->count(1, kMostRows);
  }
  if (const auto* s = batch.find("linger")) config.batch.linger = s->duration();
  // Room for a few batches keeps the reader and the sinks busy at the same time.
  config.memory_budget = std::max(config.memory_budget, 4 * config.batch.max_bytes);
  if (const auto* s = batch.find("memory")) config.memory_budget = s->size(kKiB, 1024 * kGiB);
}

VerifyConfig read_verify(const Setting& section) {
  section.allow_only({"every", "repair"});
  const Setting* const every = section.find("every");
  if (every == nullptr) section.reject("has no schedule", R"(add every = "24h")");
  VerifyConfig verify{every->duration(1s)};
  section.read_flag("repair", verify.repair);
  return verify;
}

// Each pipeline has a folder of its own in `dir`, as it has in state_dir.
void read_journal(const Setting& section, Config& config) {
  section.allow_only({"dir", "max_size", "retention"});
  JournalConfig& journal = config.journal;
  if (const auto* s = section.find("dir"))
    journal.dir = std::filesystem::path{s->nonempty_string()} / config.name / "journal";
  if (const auto* s = section.find("max_size")) journal.max_size = s->size(64 * kKiB, kGiB * kMiB);
  if (const auto* s = section.find("retention")) journal.retention = s->duration(1s);
}

std::string digest_of(const Setting& root, std::initializer_list<std::string_view> sections) {
  std::string digests;
  for (const std::string_view name : sections) {
    if (const Setting* const section = root.find(name)) (digests += name) += section->digest();
  }
  return digests;
}

// Of a sink, only what follows a column or describes one bears on the stream.
Config::Digests digests_of(const Setting& root, const Config& config) {
  Config::Digests digests{digest_of(root, {"source", "documents", "outbox", "batch"}),
                          digest_of(root, {"documents", "outbox", "batch", "retry", "unsafe"})};
  for (const SinkConfig& sink : config.sinks) {
    const Setting& section = *root.find("sinks")->find(sink.name);
    if (std::ranges::any_of(sink.shape, &ShapeRule::follows_renames))
      digests.stream += "follows renames" + digest_of(section, {"shape"});
    if (sink.sink->capabilities().reads_constraints) digests.stream += sink.name;
  }
  if (const Setting* const source = root.find("source")) {
    digests.lanes += digest_of(*source, {"url", "password_command", "snapshot", "on_gap",
                                         "on_drift", "load_workers", "spill_dir"});
  }
  return digests;
}

void read_retry(const Setting& retry, RetryLimits& limits) {
  retry.allow_only({"initial_backoff", "max_backoff", "give_up_after"});
  if (const auto* s = retry.find("initial_backoff")) limits.initial_backoff = s->duration(1ms);
  if (const auto* s = retry.find("max_backoff")) limits.max_backoff = s->duration(1ms);
  if (const auto* s = retry.find("give_up_after")) {
    limits.never_gives_up = s->string() == "never";
    if (!limits.never_gives_up) limits.give_up_after = s->duration(1ms);
  }
}

UnsafeConfig read_unsafe(const Setting& unsafe) {
  unsafe.allow_only({"ack", "snapshot", "require_primary_key"});
  UnsafeConfig result;
  unsafe.read_choice("ack", result.ack, {"durable", "accepted"});
  unsafe.read_choice("snapshot", result.inconsistent_snapshot, {"consistent", "inconsistent"});
  unsafe.read_flag("require_primary_key", result.require_primary_key);
  return result;
}

void refuse_full_copy_of_some_columns(const Setting& root) {
  const Setting* const source = root.find("source");
  const Setting* const sinks = root.find("sinks");
  if (source == nullptr || sinks == nullptr || source->find("columns") == nullptr) return;
  for (const Setting& sink : sinks->members()) {
    if (const auto* s = sink.find("create_tables"); s != nullptr && s->is_string())
      s->reject("would copy definitions that show what columns under [source] leaves out",
                "set it to true");
  }
}

std::string read_name(const Setting& root) {
  const Setting* const name = root.find("name");
  return name == nullptr ? "default"
                         : read_slot_name(*name, kLongestServerName - kDefaultPrefix.size());
}

std::filesystem::path read_state_root(const Setting& root) {
  if (const auto* s = root.find("state_dir")) return s->nonempty_string();
  // systemd separates several directories with colons.
  const std::string from_systemd = environment_variable("STATE_DIRECTORY").value_or("");
  const std::vector<std::string_view> directories = split(from_systemd, ':');
  return directories.empty() ? ".tidemark" : directories.front();
}

}  // namespace

bool environment_names_a_source() {
  return std::ranges::any_of(std::array{"PGHOST", "PGDATABASE", "PGSERVICE"}, [](const char* name) {
    return environment_variable(name).has_value();
  });
}

std::filesystem::path read_state_dir(const Setting& root) {
  return read_state_root(root) / read_name(root);
}

Config read_config(const Setting& root) {
  root.allow_only({"name", "state_dir", "shutdown_timeout", "source", "sinks", "documents",
                   "outbox", "verify", "api", "state", "journal", "batch", "retry", "log",
                   "unsafe"});
  Config config{.name = read_name(root), .state_dir = read_state_dir(root)};
  if (const auto* s = root.find("shutdown_timeout")) config.shutdown_timeout = s->duration(1ms);
  if (const auto* s = root.find("source")) config.source = read_source(*s, config);
  if (const auto* s = root.find("sinks")) config.sinks = read_sinks(*s, config.state_dir);
  refuse_full_copy_of_some_columns(root);
  const SourceKind& kind = source_kind(config.source.endpoint.url);
  if (const auto* s = root.find("documents")) {
    if (!kind.has_joins) refuse_for(kind, *s);
    config.documents = read_documents(*s);
  }
  if (const auto* s = root.find("outbox")) {
    config.outbox = read_outbox(*s);
    if (const auto* prefix = s->find("message_prefix"); prefix != nullptr && kind.name != kPostgres)
      refuse_for(kind, *prefix);
    if (std::ranges::none_of(config.sinks, [](const SinkConfig& sink) {
          return sink.sink->capabilities().carries_messages;
        })) {
      s->reject("has no sink that carries messages", "add one, such as kafka://HOST:9092");
    }
  }
  if (const auto* s = root.find("verify")) config.verify = read_verify(*s);
  if (const auto* s = root.find("batch")) read_batch(*s, config);
  if (const auto* s = root.find("api")) config.api = read_api(*s);
  if (const auto* s = root.find("state")) read_state_store(*s, config);
  config.journal.dir = config.state_dir / "journal";
  if (const auto* s = root.find("journal")) read_journal(*s, config);
  if (const auto* s = root.find("retry")) read_retry(*s, config.retry);
  if (const auto* s = root.find("unsafe")) config.unsafe = read_unsafe(*s);
  config.digests = digests_of(root, config);
  return config;
}

log::Options read_log_options(const Setting& root) {
  log::Options options;
  const Setting* const section = root.find("log");
  if (section == nullptr) return options;
  section->allow_only({"format", "level"});
  section->read_choice("format", options.format, {"text", "json"});
  section->read_choice("level", options.level, {"debug", "info", "warning", "error"});
  return options;
}

}  // namespace tidemark
