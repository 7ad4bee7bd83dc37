#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/ledger.h"
#include "core/names.h"
#include "core/retry_policy.h"
#include "net/listen_address.h"
#include "config/document_config.h"
#include "config/outbox_config.h"
#include "engine/plan/start_plan.h"
#include "config/shape_rule.h"
#include "sources/postgres/catalog/publish.h"
#include "sinks/sink.h"

// The settings of one pipeline, checked and with their defaults. See docs/configuration.md.
namespace tidemark {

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
  std::filesystem::path spill_dir;
  std::uint64_t spill_limit = 16 * kGiB;
  // How long the server may stay silent. By default a minute, or its wal_sender_timeout if longer.
  std::optional<Duration> timeout;
  // Make a slot that standbys copy, and so survives a promotion.
  bool failover = false;
  std::optional<std::uint64_t> wal_budget;
  bool drops_slot_over_budget = false;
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
  // By prefix. An empty list lets all through.
  std::vector<NamePattern> include_messages;
  std::vector<NamePattern> exclude_messages;
  // Nothing if a refused row is to stop the pipeline.
  std::optional<std::filesystem::path> dead_letter_file;
  std::shared_ptr<std::atomic<std::uint64_t>> dead_letters =
      std::make_shared<std::atomic<std::uint64_t>>();
  std::shared_ptr<Sink> sink;
};

// Each of these makes a copy wrong. They are the negative controls of the test suite.
struct UnsafeConfig {
  AckPolicy ack = AckPolicy::Durable;
  bool inconsistent_snapshot = false;
  bool require_primary_key = true;
};

struct VerifyConfig {
  // Nothing for never.
  std::optional<Duration> every;
  bool repair = false;
};

struct ApiConfig {
  std::optional<net::ListenAddress> listen;
  // Each is empty for none.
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
  std::string name;
  // This pipeline's own directory.
  std::filesystem::path state_dir;
  // Nothing if the state is kept in that directory.
  std::optional<StateTableConfig> state_table;
  SourceConfig source;
  std::vector<SinkConfig> sinks;
  std::optional<OutboxConfig> outbox;
  std::vector<DocumentConfig> documents;
  VerifyConfig verify;
  ApiConfig api;
  BatchLimits batch;
  std::size_t memory_budget = 8 * kMiB;
  RetryLimits retry;
  Duration shutdown_timeout = std::chrono::seconds{30};
  UnsafeConfig unsafe;
};

}  // namespace tidemark
