#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "os/file.h"

namespace tidemark::feldera {

// The keys that the open Feldera transaction has been sent, which no query shows until it commits.
// Each is on disk before Feldera gets it, so the record outlives the process, as the transaction
// does.
//
// The file has a line of JSON that names the transaction (format 1), and then a line for each key:
// the table's name as a JSON string, a tab, and the key as a JSON object, or nothing for all rows.
class TouchedKeys {
 public:
  struct Subject {
    std::string incarnation;
    std::uint64_t transaction = 0;
    // The id of the epoch whose changes it holds.
    std::string epoch;
    // False if the transaction had input before this record began.
    bool is_whole = true;
  };

  explicit TouchedKeys(std::filesystem::path path) : path_{std::move(path)} {}

  // What precedes a key on its line.
  static std::string line_start(std::string_view table);

  void begin(Subject subject);
  // Reopens the record on disk. False if it is missing, unreadable or of another transaction.
  bool resume(std::string_view incarnation, std::uint64_t transaction);
  // Takes whole lines, and syncs them.
  void add(std::string_view lines);
  // Empties the record, once the transaction is over.
  void clear();

  [[nodiscard]] const Subject& subject() const { return subject_; }
  [[nodiscard]] std::set<std::string> tables() const;
  // Where the next key will be.
  [[nodiscard]] std::uint64_t end() const { return end_; }
  // Gives the table's keys from offset `from`, which is zero or an earlier end(). An empty key
  // stands for all rows.
  void for_each(std::string_view table, std::uint64_t from,
                const std::function<void(std::string_view key)>& on_key) const;

 private:
  // Returns where the last whole line ends.
  std::uint64_t for_each_line(std::uint64_t from,
                              const std::function<void(std::string_view)>& on_line) const;

  std::filesystem::path path_;
  std::optional<File> file_;
  Subject subject_;
  std::uint64_t end_ = 0;
};

}  // namespace tidemark::feldera
