#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "sinks/feldera/api.h"
#include "sinks/sink.h"

namespace tidemark::feldera {

// What is known of whose rows each Feldera table holds. Feldera has no place for a client's notes,
// so they are kept in a file here (format 1).
class Ownership {
 public:
  // Reads the file, if there is one.
  Ownership(std::filesystem::path path, const SinkContext& context);

  // Before a session sends anything to the table. If it is new to the pipeline, any rows in it are
  // another writer's. If it is not, and there is no note of it, its rows are taken to be ours.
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

    friend bool operator==(const Note&, const Note&) = default;
  };

  std::filesystem::path path_;
  std::optional<bool> setting_;
  bool has_standbys_;
  // By the table's name in Feldera.
  std::map<std::string, Note> notes_;
  std::map<std::string, Note> saved_;
};

}  // namespace tidemark::feldera
