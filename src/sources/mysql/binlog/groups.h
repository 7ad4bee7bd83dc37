#pragma once

#include <functional>
#include <map>
#include <set>

#include "sources/mysql/binlog/event_spool.h"
#include "sources/mysql/binlog/savepoints.h"
#include "sources/mysql/client/gtid_set.h"
#include "sources/mysql/client/server.h"
#include "sources/mysql/sql/effects.h"
#include "sources/mysql/values/charsets.h"

namespace tidemark::mysql {

// All that the binlog has under one GTID.
struct Group {
  enum class Outcome : std::uint8_t {
    Committed,
    RolledBack,
    Prepared,
    CommitsPrepared,
    RollsBackPrepared
  };

  Gtid gtid;
  // When it was first committed, which a replica keeps.
  Timestamp time;
  std::uint32_t server = 0;
  std::uint32_t thread = 0;
  std::string file;
  std::uint32_t position = 0;

  Outcome outcome = Outcome::Committed;
  // For the last three outcomes: the XA transaction's id, as the server spells it.
  std::string xa_id;
  // What the group's statements, as opposed to its row events, have done.
  std::vector<Effect> effects;
  // Table maps and row events.
  EventSpool rows;
};

// Gathers events into whole groups. Throws UnreadableEvent for one that it does not know, and
// GapError where the server says that it has lost some.
class GroupGatherer {
 public:
  struct Setup {
    Charsets& charsets;
    bool is_mariadb = false;
    bool folds_table_names = false;
    // Whether to keep that table's rows. If null, no rows are kept.
    std::function<bool(std::string_view database, std::string_view table)> wants;
    EventSpool::Limits spill;
    // An incident before this is no gap.
    LogPlace began_at;
  };

  explicit GroupGatherer(Setup setup) : setup_{std::move(setup)} {}

  // The group that this event ends, if any. It is the caller's until the next call.
  Group* take(std::string_view bytes);

 private:
  bool take_event(const BinlogEvent& event);
  void begin(const BinlogEvent& event);
  void require_open() const;
  bool end(Group::Outcome outcome);
  bool take_query(const BinlogEvent& event);
  std::optional<bool> take_control_statement(std::string_view text);
  void take_effects(std::vector<Effect> effects);
  void take_table_map(const BinlogEvent& event);
  bool take_payload(const BinlogEvent& event);

  Setup setup_;
  std::string file_;
  Group group_;
  bool is_open_ = false;
  // The open group lasts until a commit, and is not a single statement.
  bool is_transaction_ = false;
  bool has_no_effect_ = false;
  bool is_in_payload_ = false;
  std::vector<std::uint64_t> wanted_tables_;
  Savepoints savepoints_;
};

}  // namespace tidemark::mysql
