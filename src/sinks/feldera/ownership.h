#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "sinks/feldera/api.h"
#include "sinks/feldera/fed_columns.h"
#include "sinks/sink.h"

namespace tidemark::feldera {

// What is known of whose rows each Feldera table holds, and of which columns we fill. Feldera has
// no place for that, so it is kept in the sink's notes (format 1).
//
// All pipelines feed a table through the same HTTP endpoint, so only the later of two can tell, by
// the records that the endpoint has taken before its own. It then adds a second endpoint, before it
// sends any row, and that tells the first. So if stats taken after a table's rows were listed show
// one endpoint, none of those rows is another pipeline's. After a restart of Feldera they find
// each other anew, and a pipeline that had company does not take records there for its own strays.
class Ownership {
 public:
  // Reads the notes. `url` is the Feldera pipeline's.
  Ownership(std::string url, const SinkContext& context);

  // For a reader beside the sink, which may have begun to feed a table since.
  void reload();

  // Before a session sends anything to the table: looks for other writers' rows, unless it may hold
  // ours. A table that was fed before any notes were kept is taken to be ours.
  void survey(Api& api, const InputTable& table, bool is_new);
  // Stores what survey() found in the sink's notes.
  void save();
  // Throws what fed_columns() does.
  void plan_columns(const SinkTable& table, const InputTable& target);
  // Stores the planned columns. Only for a session that starts, since a config that is merely tried
  // feeds nothing.
  void save_planned_columns();
  // Before survey(): a request of ours to those tables may have landed in this incarnation.
  void allow_for_strays(std::set<std::string> tables) { strays_ = std::move(tables); }
  // Calls `send`, which sends the table that JSON array of events.
  void feed(Api& api, const InputTable& table, std::string_view events,
            const std::function<void()>& send);
  // Notes and saves that the stats show another writer, if they do.
  void watch(const InputTable& table, const Stats& stats);

  // Why the table counts as shared. Nothing if it does not.
  [[nodiscard]] std::optional<std::string_view> why_shared(const InputTable& table,
                                                           const Stats& stats) const;
  // False only if the table surely holds none of our rows.
  [[nodiscard]] bool may_hold_our_rows(const InputTable& table, const Stats& stats) const;

 private:
  struct Note {
    bool held_rows_first = false;
    // The last incarnation in which we may have sent the table rows. Empty if we never did.
    std::string fed_in;
    // The URL that this incarnation had.
    std::string fed_at;
    bool has_other_writer = false;
    // An incarnation in which its first records may be ours, though we had not begun to feed it.
    std::string strayed_in;
    FedColumns columns;

    friend bool operator==(const Note&, const Note&) = default;
  };

  [[nodiscard]] bool shows_other_writer(const InputTable& table, const Stats& stats) const;

  std::string url_;
  Notes store_;
  std::optional<bool> setting_;
  bool had_notes_ = false;
  std::set<std::string> strays_;
  // By the table's name in Feldera.
  std::map<std::string, Note> notes_;
  std::map<std::string, Note> saved_;
  std::map<std::string, FedColumns> planned_columns_;
};

}  // namespace tidemark::feldera
