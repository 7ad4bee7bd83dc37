#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "sinks/feldera/api.h"
#include "sinks/sink.h"

namespace tidemark::feldera {

// What is known of whose rows each Feldera table holds. Feldera has no place for that, so it is
// kept in the sink's notes (format 1).
class Ownership {
 public:
  // Reads the notes. `url` is the Feldera pipeline's.
  Ownership(std::string url, const SinkContext& context);

  // Before a session sends anything to the table: looks for other writers' rows, unless it may hold
  // ours. A table that was fed before any notes were kept is taken to be ours.
  void survey(Api& api, const InputTable& table, bool is_new);
  // Keeps what survey() found.
  void save();
  // Before rows are sent to the table in that incarnation.
  void note_feeding(const InputTable& table, const std::string& incarnation);

  // Nothing if it is not shared.
  [[nodiscard]] std::optional<std::string_view> why_shared(const InputTable& table) const;
  // False only if it surely holds none.
  [[nodiscard]] bool may_hold_our_rows(const InputTable& table, const Stats& stats) const;

 private:
  struct Note {
    bool held_rows_first = false;
    // The last incarnation in which it may have been sent rows. Empty if it never was.
    std::string fed_in;
    // The URL that this incarnation had.
    std::string fed_at;

    friend bool operator==(const Note&, const Note&) = default;
  };

  std::string url_;
  Notes store_;
  std::optional<bool> setting_;
  bool had_notes_ = false;
  // By the table's name in Feldera.
  std::map<std::string, Note> notes_;
  std::map<std::string, Note> saved_;
};

}  // namespace tidemark::feldera
