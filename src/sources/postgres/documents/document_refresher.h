// Keeps one sink's documents up to date.
//
// A document is always built from the source as it is now, after every commit that called for it is
// visible there. It may be newer than that commit, but then a later change calls for it again, so
// the last one built is right.
//
// Documents have no position. They go to the sink before the batch that called for them, and that
// batch's position or receipt follows only then; so a crash can repeat them, and cannot skip one.
#pragma once

#include <functional>
#include <map>

#include "config/config.h"
#include "core/batch.h"
#include "core/selector.h"
#include "sources/postgres/documents/document_builder.h"

namespace tidemark::postgres {

class DocumentRefresher {
 public:
  using Output = std::function<void(std::unique_ptr<Batch>)>;

  DocumentRefresher(const Config& config, std::span<const Document> documents, std::stop_token stop)
      : config_{config}, documents_{documents}, stop_{std::move(stop)} {}

  void refresh(const Batch& batch, const Route& route, const Output& out);
  // For a backfill's chunk, whose Reads hold only keys.
  void build_listed(const Batch& chunk, const Route& route, const Output& out);
  // Call regularly. A smart shutdown waits for ordinary connections.
  void close_if_old(Instant now);

 private:
  struct Causes;

  Connection& queries();
  void build(const Document& document, OpSet operations, Spool& keys, const Event& cause,
             std::unique_ptr<Batch> batch, const Output& out);
  static Causes find_causes(const Document& document, const Batch& batch, const Route& route);
  void rebuild(const Document& document, OpSet operations, const Causes& causes, const Output& out);

  const Config& config_;
  std::span<const Document> documents_;
  std::stop_token stop_;
  std::unique_ptr<Connection> queries_;
  Instant connected_;
};

}  // namespace tidemark::postgres
