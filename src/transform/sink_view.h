#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "config/config.h"
#include "pipeline/sink_lane.h"
#include "sources/postgres/catalog/source_schema.h"

namespace tidemark {

// The tables that a sink gets, as it gets them, and what it calls them. Throws UsageError.
std::vector<SinkTable> tables_for(const SinkConfig& sink,
                                  const std::vector<postgres::SourceTable>& tables);

// See require_rules_to_match().
void require_shape_to_match(const SinkConfig& sink, const SourceSchema& schema);

// Outbox tables are checked, and left out.
SinkContext context_for(const Config& config, const SourceSchema& schema, const SinkConfig& sink,
                        const std::stop_token& stop, const std::optional<State>& state = {});

// All but its status.
SinkFacts facts_of(const Config& config, const SourceSchema& schema, const SinkConfig& sink);

// Runs `action`, adding the sink's name to any error.
void blaming_sink(const std::string& name, const std::function<void()>& action);

class StateStore;

// Opens each sink with its share of the tables, and closes them all when it goes.
class OpenSinks {
 public:
  // Opening may fence another writer, so it takes the lease. Without a store, no notes are kept.
  OpenSinks(
      const Config& config, const SourceSchema& schema, const std::stop_token& stop,
      const std::function<void()>& require_lease = [] {}, const StateStore* store = nullptr);

  [[nodiscard]] const std::vector<SinkFacts>& facts() const { return facts_; }
  // Narrows the plan's route by the sink's own settings.
  [[nodiscard]] SinkLane lane(std::size_t index, Route route) const;

 private:
  struct Close {
    void operator()(Sink* sink) const { sink->close(); }
  };

  const Config& config_;
  const SourceSchema& schema_;
  std::vector<std::unique_ptr<Sink, Close>> opened_;
  std::vector<SinkFacts> facts_;
};

}  // namespace tidemark
