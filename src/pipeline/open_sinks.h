#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "pipeline/config.h"
#include "postgres/source_table.h"

namespace tidemark {

// The tables that a sink gets, and what it calls them. Throws UsageError.
std::vector<SinkTable> tables_for(const SinkConfig& sink,
                                  const std::vector<postgres::SourceTable>& tables);

// Runs `action`, adding the sink's name to any error.
void blaming_sink(const std::string& name, const std::function<void()>& action);

// Opens each sink with its share of the tables, and closes them all when it goes.
class OpenSinks {
 public:
  OpenSinks(const Config& config, const std::vector<postgres::SourceTable>& tables,
            const std::stop_token& stop);

  [[nodiscard]] const std::vector<SinkFacts>& facts() const { return facts_; }

 private:
  struct Close {
    void operator()(Sink* sink) const { sink->close(); }
  };

  std::vector<std::unique_ptr<Sink, Close>> opened_;
  std::vector<SinkFacts> facts_;
};

}  // namespace tidemark
