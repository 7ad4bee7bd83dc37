#pragma once

#include <optional>
#include <string>

#include "sinks/kafka/producer.h"
#include "sinks/stored_position.h"

namespace tidemark::kafka {

// The compacted topic in which one transactional id keeps its position. A stored format: see
// docs/reference/kafka.md.
class PositionTopic {
 public:
  PositionTopic(const Settings& settings, Producer& producer, std::string transactional_id);

  static std::string name_for(const std::string& transactional_id);
  // The last committed position. Throws what making, writing and reading it would. Changes nothing.
  static std::optional<StoredPosition> check(const Settings& settings, Client& producer,
                                             const std::string& transactional_id,
                                             const std::stop_token& stop);

  // write() and write_probe() both write into the open transaction.
  void write(const StoredPosition& stored);
  void write_probe();

  // The last position committed before the probe, which must be committed too. A reader that has
  // seen the probe has seen all before it, whichever replica answers and however far behind.
  std::optional<StoredPosition> read_before(std::int64_t probe_offset,
                                            const std::stop_token& stop) const;

 private:
  const Settings& settings_;
  Producer& producer_;
  std::string key_;
  const Topic& topic_;
};

}  // namespace tidemark::kafka
