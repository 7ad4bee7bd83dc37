// A misspelt path into JSON hides nothing. So until a path has led to a member, a row that has a
// nearly equal name in that member's place is not sent.
//
// Removing such a member instead would silently drop `sn` from every object that lacks `ssn`.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "sources/source.h"
#include "transform/hidden_values.h"

namespace tidemark {

class PathGuard {
 public:
  // By JsonHiding::text, the fewest of each path's steps that any value has left unmatched.
  using StepsLeft = std::map<std::string, std::size_t>;

  struct Setup {
    std::vector<ShapeRule> rules;
    std::shared_ptr<const Survey> survey;
    StepsLeft steps_left;
    // Called whenever a path has led further, before the row that shows it is sent.
    std::function<void(const StepsLeft&)> save;
    std::stop_token stop;
  };

  explicit PathGuard(Setup setup) : setup_{std::move(setup)} {}

  // The events have the source's shapes. Throws StopError if a path seems misspelt, and the first
  // rows of its table do not show otherwise.
  void inspect(std::span<const Event> events);

 private:
  struct WatchedColumn {
    ShapePlan::Origin origin;
    std::vector<PathReach> reaches;
  };
  struct WatchedTable {
    std::shared_ptr<const Table> shape;
    // Only those with a path that is still in doubt.
    std::vector<WatchedColumn> columns;
  };
  struct Suspicion {
    std::shared_ptr<const Table> table;
    PathReach reach;
  };

  WatchedTable& watched(const Table& table);
  void look_at(const Table& table, Row row);
  void note_reach(const Table& table, WatchedColumn& column, std::size_t path);
  void look_at_first_rows(TableId table);
  void drop_disproved();

  Setup setup_;
  bool has_news_ = false;
  std::map<TableId, WatchedTable> tables_;
  // By JsonHiding::text.
  std::map<std::string, Suspicion> suspicions_;
};

}  // namespace tidemark
