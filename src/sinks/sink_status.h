#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/position.h"
#include "core/problem.h"
#include "core/schema.h"

namespace tidemark {

// What a sink can do or needs. The pipeline acts on these, never on the kind of sink.
struct SinkCapabilities {
  // Stores the position of its last event atomically with the data, and so gets each change once.
  bool stores_position = false;
  // Has a place for logical messages.
  bool carries_messages = false;
  // Holds each table's present rows, and not a log. If it loses them it is loaded again, even when
  // loads are otherwise turned off.
  bool mirrors_tables = false;
  // A replay takes its rows back in time, and it can keep that from its readers if told where the
  // replay ends. The pipeline then records each commit LSN before sending it.
  bool hides_replays = false;
  // Describes columns' nullability and defaults, so those are followed as they change.
  bool reads_constraints = false;
  // Marks the last rows of a load, so the loader holds each batch back until it has the next.
  bool reads_load_ends = false;
  // The sink's readers query the source at once, so a change must not reach the sink before it is
  // visible at the source.
  bool needs_visible_commits = false;
  // Stores the position of every event, and the mark of each table's last Op::Loaded. So
  // a destination that goes back to the middle of a load is noticed.
  bool records_loads = false;
  // Readers may not see what is durable until Sink::show() has been called.
  bool shows_late = false;
  // Keeps a renamed table's rows, and is opened again when a table's partitions change. It has
  // Sink::cut_over().
  bool follows_ddl = false;
  // Can fill a new place for a table beside the one in use. See SinkSession::rebuilds.
  bool rebuilds = false;
  // Passes on the count of coins in a `money`, and does not say what amount that is.
  bool copies_money = false;
  // The decimal places that it gives a `money` column, if it has a setting for them.
  std::optional<int> money_digits;
  // The columns whose values say where a row goes, by the names that the sink knows them by.
  std::vector<std::string> routing_columns;
  // Likewise, those whose values go into headers.
  std::vector<std::string> header_columns;
};

// For a sink that keeps each table in a place of its own. A difference has the table loaded again.
struct TableStatus {
  // The place is missing, or is not the one that the sink wrote to.
  bool lost = false;
  // Says where and in what form the rows are kept. Must hold no secret.
  std::string variant;
  // The mark of the table's last Op::Loaded. Only with SinkCapabilities::records_loads.
  std::optional<Position> mark;
  // The destination's constraints could refuse a mix of older and newer rows, so a load of the
  // table cannot be resumed.
  bool needs_order = false;
  // The place may hold rows that others wrote, and the sink cannot tell them from its own. See
  // SinkContext::shared.
  bool shared = false;
  // Others write there, whether or not their rows can be told from ours.
  bool has_other_writers = false;
  // The place surely holds no row of ours, so a load has nothing to remove there, and one that is
  // interrupted can go on as a first load does.
  bool holds_none_of_ours = false;
  // For a table that has been renamed: the variant of the place that start() moves its rows from.
  std::string former_variant;
  // Why the rows will be out of date once start() has altered the place, worded to follow the
  // table's name in a message. Empty if they will not be.
  std::string outdated_by;
  // The shaped table's columns by which the place keys its rows, if it chooses them itself.
  std::vector<std::size_t> key;

  // The id of the rebuild that has a place there, or has been finished.
  std::string rebuild;
  // The latest place cannot be made to fit the table, so it takes a new one.
  bool needs_rebuild = false;
  // Why the table cannot be rebuilt. Set only if a rebuild is needed or requested.
  std::string rebuild_obstacle;
};

struct SinkStatus {
  enum class Contents : std::uint8_t { Unknown, Empty, NotEmpty };

  // Changes when the destination loses its data or is swapped for another. It is then loaded again.
  std::string incarnation;
  // Whether it holds anything that a pipeline sent.
  Contents contents = Contents::Unknown;
  // Both are set only with SinkCapabilities::stores_position. A position behind one that the sink
  // reported durable counts as lost data.
  std::optional<Epoch> epoch;
  std::optional<Position> position;
  std::map<TableId, TableStatus> tables;
  // The optional tables that a mirror cannot hold, and why. It is sent nothing of them, and is
  // opened again when one of them changes.
  std::map<TableId, Problem> unheld;
};

}  // namespace tidemark
