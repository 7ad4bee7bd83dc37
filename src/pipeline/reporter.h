#pragma once

#include <algorithm>
#include <functional>

#include "core/lsn.h"
#include "core/time.h"
#include "postgres/replication_stream.h"

namespace tidemark {

// Sends status updates, the only thing that moves the slot. Each new position is recorded before it
// is offered, so a slot found beyond the record was moved by someone else.
class Reporter {
 public:
  using Record = std::function<void(Lsn)>;

  Reporter(postgres::ReplicationStream& stream, Lsn confirmed, Duration interval, Record record);

  void heard(Lsn position) { received_ = std::max(received_, position); }
  // The next update goes out at once, with the latest position.
  void hurry() { next_status_ = next_offer_ = {}; }

  // Sends an update if one is due. True if it confirmed a new position.
  bool report(Lsn confirmable, Instant now);
  [[nodiscard]] Instant next_due(Lsn confirmable) const;
  [[nodiscard]] Lsn confirmed() const { return confirmed_; }

 private:
  postgres::ReplicationStream& stream_;
  Duration interval_;
  Record record_;
  Lsn received_;
  Lsn confirmed_;
  Instant next_status_;
  Instant next_offer_;
};

}  // namespace tidemark
