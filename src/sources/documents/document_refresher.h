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
#include "sources/documents/document_builder.h"

namespace tidemark {

class DocumentRefresher {
 public:
  using Output = std::function<void(std::unique_ptr<Batch>)>;

  using Connect = std::function<std::unique_ptr<DocumentQueries>()>;

  DocumentRefresher(const Config& config, std::vector<const JoinedDocument*> documents,
                    Connect connect)
      : config_{config}, documents_{std::move(documents)}, connect_{std::move(connect)} {}

  void refresh(const Batch& batch, const Route& route, const Output& out);
  // Builds the documents for a backfill chunk, whose Read events hold only keys.
  void build_listed(const Batch& chunk, const Route& route, const Output& out);
  // Call regularly. A smart shutdown waits for ordinary connections.
  void close_if_old(Instant now);

 private:
  struct Causes;

  DocumentQueries& queries();
  void build(const JoinedDocument& document, OpSet operations, Spool& keys, const Event& cause,
             std::unique_ptr<Batch> batch, const Output& out);
  static Causes find_causes(const JoinedDocument& document, const Batch& batch, const Route& route);
  void rebuild(const JoinedDocument& document, OpSet operations, const Causes& causes,
               const Output& out);

  const Config& config_;
  std::vector<const JoinedDocument*> documents_;
  Connect connect_;
  std::unique_ptr<DocumentQueries> queries_;
  Instant connected_;
};

}  // namespace tidemark
