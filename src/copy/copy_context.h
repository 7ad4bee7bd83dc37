#pragma once

#include "config/config.h"
#include "os/runner.h"
#include "sinks/sink.h"
#include "sources/source.h"
#include "state/state.h"

namespace tidemark {

// How a running job stands.
struct JobFigures {
  // Empty for a load, which covers several tables.
  std::optional<TableName> table;
  std::string job_id;
  std::string activity;
  std::uint64_t rows = 0;
  // Zero if unknown.
  std::uint64_t estimated_rows = 0;
  std::optional<double> fraction;

  [[nodiscard]] std::string text() const {
    return activity + ", " + std::to_string(rows) +
           (estimated_rows > rows ? " of about " + std::to_string(estimated_rows) : "") + " rows";
  }
};

// What a copy job asks of its lane. Call only from the lane's own task.
class CopyOutlet {
 public:
  // Delivers the batch between two of the stream's transactions.
  virtual BatchId send(std::unique_ptr<Batch> batch) = 0;
  [[nodiscard]] virtual BatchId durable_through() const = 0;
  // Changes the table's record, and the lane's route with it. False, and no change, if the record
  // no longer has that job.
  virtual bool edit(TableId table, const std::string& job_id,
                    const std::function<void(CopyRecord&, CopyJob&)>& change) = 0;
  // Makes the edits durable.
  virtual void save() = 0;

 protected:
  ~CopyOutlet() = default;
};

// What the copy jobs of one open lane share. Everything it refers to outlives them.
struct CopyContext {
  const Config& config;
  const SinkConfig& sink;
  const Survey& survey;
  Notes sink_notes;
  CopyOutlet& outlet;
  Runner& runner;
  // Wakes the lane.
  const Wakeup& wakeup;
  std::stop_token stop;
};

}  // namespace tidemark
