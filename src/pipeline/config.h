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
#include "pipeline/documents/document_config.h"
#include "pipeline/outbox/outbox_config.h"
#include "pipeline/plan.h"
#include "pipeline/shape_rule.h"
#include "postgres/publish.h"
#include "sinks/sink.h"

// The settings of one pipeline, checked and with their defaults. See docs/configuration.md.
namespace tidemark {

struct SourceConfig {
  std::string url;
  // Empty means all that an existing publication holds.
  std::vector<TablePattern> tables;
  std::vector<TablePattern> exclude_tables;
  // Partitions go by their own names, unless the publication sends them under the root's.
  bool name_partitions = false;
  std::map<TableName, postgres::TableFilter> filters;
  std::string slot;
  std::string publication;
  SnapshotMode snapshot = SnapshotMode::Initial;
  OnGap on_gap = OnGap::Stop;
  OnDrift on_drift = OnDrift::Backfill;
  std::size_t load_workers = 4;
  bool streaming = true;
  std::filesystem::path spill_dir;
  std::uint64_t spill_limit = 16 * kGiB;
  // How long the server may stay silent. By default a minute, or its wal_sender_timeout if longer.
  std::optional<Duration> timeout;
};

struct SinkConfig {
  std::string name;
  // Empty means all of the source's.
  std::vector<TablePattern> tables;
  std::map<TableName, std::string> rename;
  std::vector<ShapeRule> shape;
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

// Each of these loses data. They are the negative controls of the test suite.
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

struct Config {
  std::string name;
  // This pipeline's own directory.
  std::filesystem::path state_dir;
  SourceConfig source;
  std::vector<SinkConfig> sinks;
  std::optional<OutboxConfig> outbox;
  std::vector<DocumentConfig> documents;
  VerifyConfig verify;
  BatchLimits batch;
  std::size_t memory_budget = 8 * kMiB;
  RetryLimits retry;
  Duration shutdown_timeout = std::chrono::seconds{30};
  UnsafeConfig unsafe;
};

}  // namespace tidemark
