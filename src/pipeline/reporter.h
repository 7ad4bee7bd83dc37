#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include "core/batch.h"
#include "core/lsn.h"
#include "core/time.h"
#include "sources/postgres/stream/replication_stream.h"

namespace tidemark {

// Sends status updates, the only thing that moves the slot. Each new position is recorded before it
// is offered, so a slot found beyond the record was moved by someone else.
class Reporter {
 public:
  using Record = std::function<void(Lsn)>;

  // The least time between two offers, for a record that itself makes WAL to confirm.
  struct Pace {
    Duration busy;
    // While no batch has been delivered since the last, and little WAL has passed.
    Duration idle;
    // No offer at all, until the pace is dropped.
    bool waits_for_end = false;
  };

  Reporter(postgres::ChangeStream& stream, Lsn confirmed, Duration interval, Record record,
           Pace pace);

  void heard(Lsn position) { received_ = std::max(received_, position); }
  void delivered(BatchId through) {
    has_delivered_ = std::exchange(delivered_, through) < through || has_delivered_;
  }
  // The next update goes out at once, with the latest position if the pace allows.
  void hurry() { next_status_ = next_offer_ = {}; }
  void drop_pace() { pace_ = {}; }

  // Sends an update if one is due. True if it confirmed a new position.
  bool report(Lsn confirmable, Instant now);
  [[nodiscard]] Instant next_due(Lsn confirmable) const;
  [[nodiscard]] Lsn confirmed() const { return confirmed_; }

 private:
  [[nodiscard]] Instant offer_due(Lsn confirmable) const;

  postgres::ChangeStream& stream_;
  Duration interval_;
  Record record_;
  Pace pace_;
  BatchId delivered_ = 0;
  bool has_delivered_ = false;
  std::optional<Instant> last_offer_;
  Lsn received_;
  Lsn confirmed_;
  Instant next_status_;
  Instant next_offer_;
};

}  // namespace tidemark
