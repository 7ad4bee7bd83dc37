#pragma once

#include "core/time.h"
#include "sources/mysql/binlog/events.h"
#include "sources/mysql/client/gtid_set.h"

namespace tidemark::mysql {

struct GroupStart {
  Timestamp time;
  // MariaDB's event stands for BEGIN, unless one statement follows.
  bool is_transaction = false;
  // MariaDB may log an ALTER TABLE as it starts or fails, besides when it commits.
  bool has_no_effect = false;
};

// There are three kinds, each of which begins a group.
inline bool is_gtid_event(const BinlogEvent& event) {
  return event.type == EventType::Gtid || event.type == EventType::TaggedGtid ||
         event.type == EventType::MariaDbGtid;
}
GroupStart read_gtid_event(const BinlogEvent& event, Gtid& gtid);

}  // namespace tidemark::mysql
