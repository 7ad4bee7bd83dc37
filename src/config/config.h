#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "config/document_config.h"
#include "config/outbox_config.h"
#include "config/shape_rule.h"
#include "core/batch.h"
#include "core/names.h"
#include "core/retry_policy.h"
#include "net/listen_address.h"
#include "os/endpoint.h"

// The settings of one pipeline, checked and with their defaults. See
// docs/reference/configuration.md.
namespace tidemark {

class Sink;

enum class SnapshotMode : std::uint8_t { Initial, Never, WithNewSlot, Online };
enum class OnDrift : std::uint8_t { Backfill, Stop, Warn };
enum class OnGap : std::uint8_t { Stop, Reload };
enum class OnWalBudget : std::uint8_t { Journal, Warn, DropSlot };
// What counts as delivered. Accepted loses data, and exists to show that the tests can tell.
enum class AckPolicy : std::uint8_t { Durable, Accepted };

// The part of a table to publish. Empty means all of it.
struct TableFilter {
  // A row filter, as an SQL condition.
  std::string rows;
  std::vector<std::string> columns;
};

struct SourceConfig {
  Endpoint endpoint;
  // Empty means all that an existing publication holds.
  std::vector<TablePattern> tables;
  std::vector<TablePattern> exclude_tables;
  // Partitions go by their own names, unless the publication sends them under the root's.
  bool name_partitions = false;
  std::map<TableName, TableFilter> filters;
  std::string slot;
  std::string publication;
  SnapshotMode snapshot = SnapshotMode::Initial;
  OnGap on_gap = OnGap::Stop;
  OnDrift on_drift = OnDrift::Backfill;
  std::size_t load_workers = 4;
  bool streaming = true;
  bool catch_up = true;
  // In bytes of WAL.
  std::uint64_t catch_up_window = 512 * kMiB;
  std::size_t catch_up_workers = 2;
  std::filesystem::path spill_dir;
  std::uint64_t spill_limit = 16 * kGiB;
  // How long the server may stay silent. By default a minute, or its wal_sender_timeout if longer.
  std::optional<Duration> timeout;
  // Make a slot that standbys copy, and so survives a promotion.
  bool failover = false;
  std::optional<std::uint64_t> wal_budget;
  OnWalBudget on_wal_budget = OnWalBudget::Journal;
  Naming naming;
  // Where the log lacks what foreign keys do: read the child again, and do not refuse it.
  bool mends_cascades = false;
  // Where a new stream begins, as the source spells a position. Empty means at the present.
  std::string start_after;
};

struct SinkConfig {
  std::string name;
  // Empty means all of the source's.
  std::vector<TablePattern> tables;
  std::map<TableName, std::string> rename;
  std::vector<ShapeRule> shape;
  // See SinkContext.
  std::optional<bool> shared;
  bool messages = true;
  bool schema_events = false;
  // Patterns for logical messages' prefixes. An empty list filters nothing.
  std::vector<NamePattern> include_messages;
  std::vector<NamePattern> exclude_messages;
  // A refused row goes to the dead letters at once, instead of parking the lane.
  bool sets_rows_aside = false;
  std::filesystem::path dead_letter_file;
  std::shared_ptr<Sink> sink;
  // A hash of the sink's settings, secrets included. See Config::digests.
  std::string digest;
  // Not a setting, and empty in a Config. See without_tables().
  std::set<TableName> unheld;
};

struct JournalConfig {
  std::filesystem::path dir;
  std::uint64_t max_size = 64 * kGiB;
  // If set, every change is written to the journal and kept this long.
  std::optional<Duration> retention;
};

// Each of these makes a copy wrong. They are the negative controls of the test suite.
struct UnsafeConfig {
  AckPolicy ack = AckPolicy::Durable;
  bool inconsistent_snapshot = false;
  bool require_primary_key = true;
};

struct VerifyConfig {
  // The interval between scheduled runs. Unset means that none is scheduled.
  std::optional<Duration> every;
  bool repair = false;
};

struct ApiConfig {
  std::optional<net::ListenAddress> listen;
  // Each of these three is empty if it is not configured.
  std::string token;
  std::string cert_file;
  std::string key_file;
  Duration stuck_after = std::chrono::seconds{30};
};

struct StateTableConfig {
  Endpoint endpoint;
  TableName table;
  bool is_source = false;
};

struct Config {
  // Hashes of parts of the settings, by which a reload tells what it must restart.
  struct Digests {
    // All that decides what the stream carries.
    std::string stream;
    // All that every lane depends on.
    std::string lanes;
  };

  std::string name;
  // This pipeline's own directory.
  std::filesystem::path state_dir;
  // Unset if the state is kept in state_dir.
  std::optional<StateTableConfig> state_table;
  SourceConfig source;
  std::vector<SinkConfig> sinks;
  std::optional<OutboxConfig> outbox;
  std::vector<DocumentConfig> documents;
  JournalConfig journal;
  VerifyConfig verify;
  ApiConfig api;
  BatchLimits batch;
  std::size_t memory_budget = 8 * kMiB;
  RetryLimits retry;
  Duration shutdown_timeout = std::chrono::seconds{30};
  UnsafeConfig unsafe;
  Digests digests;

  // Null if no sink has that name.
  [[nodiscard]] const SinkConfig* find_sink(std::string_view sink) const {
    const auto found = std::ranges::find(sinks, sink, &SinkConfig::name);
    return found == sinks.end() ? nullptr : &*found;
  }
  // For a name that a user gave. Throws UsageError, which lists the sinks that there are.
  [[nodiscard]] const SinkConfig& sink_named(std::string_view sink) const;
  void require_sink(std::string_view sink) const { static_cast<void>(sink_named(sink)); }
};

}  // namespace tidemark
