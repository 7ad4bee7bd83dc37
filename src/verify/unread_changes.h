#pragma once

#include <functional>

#include "config/config.h"
#include "sources/source.h"

namespace tidemark {

// The changes that the source still keeps and that one sink may not have applied, as that sink
// would get them. They are held from the moment that this is made.
class UnreadChanges {
 public:
  // The sink holds all that commits below `cursor`.
  UnreadChanges(const Config& config, std::shared_ptr<const Survey> survey, Lsn cursor,
                std::stop_token stop);

  // The source has forgotten what commits below this.
  [[nodiscard]] Lsn released() const { return reader_->released(); }
  // Call at most once. `until` must be reachable.
  void read(const SinkConfig& sink, TableId table, Lsn until,
            const std::function<void(const Event&)>& on_change);

 private:
  const Config& config_;
  std::shared_ptr<const Survey> survey_;
  std::stop_token stop_;
  Wakeup wakeup_;
  std::unique_ptr<ChangeReader> reader_;
};

}  // namespace tidemark
