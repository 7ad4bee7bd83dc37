// A write in statement format may reach any table, through a trigger, a view, a stored function or
// a foreign key. Tools such as pt-heartbeat make such writes all the time, so it pays to know the
// tables through which none can.
#pragma once

#include <map>
#include <set>

#include "sources/mysql/catalog/catalog.h"
#include "sources/mysql/sql/effects.h"

namespace tidemark::mysql {

// Tables that are not followed and have no triggers. The server hides triggers from an account that
// lacks TRIGGER, so only tables on which it has been granted count.
class Bystanders {
 public:
  // `followed` includes the tables above them by foreign keys.
  static Bystanders read(Connection& sql, const std::map<TableName, CatalogTable>& followed);

  // Whether any bystander was found. If so, later DDL may show that a write was wrongly passed
  // over, since the catalog shows only the present.
  [[nodiscard]] bool rests_on_catalog() const { return !targets_.empty(); }
  // Whether the effect is a write that has changed no table but a bystander. If so, it is
  // remembered for belied_by().
  bool pass_over(const Effect& effect);
  // Whether a write that was passed over before this DDL may have met a trigger or a view.
  [[nodiscard]] bool belied_by(const Effect& effect) const;
  // Stops trusting the tables touched by DDL that is newer than the catalog reading.
  void forget(const Effect& effect);

  // Whether all that it counts on is in a later reading too.
  [[nodiscard]] bool still_holds_in(const Bystanders& later) const;

 private:
  std::set<TableName> targets_;
  // All base tables. Unlike views, they run nothing when they are read.
  std::set<TableName> readable_;
  std::set<TableName> relied_targets_;
  std::set<TableName> relied_reads_;
};

}  // namespace tidemark::mysql
