#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/lsn.h"

namespace tidemark::mysql {

struct Gtid {
  // MySQL's server UUID, with a colon and its tag if it has one. MariaDB's domain.
  std::string series;
  std::uint64_t number = 0;
  // MariaDB only.
  std::uint32_t server = 0;

  static std::optional<Gtid> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  // Who first committed it. One writer's transactions are in the same order on every replica.
  [[nodiscard]] std::string writer() const;

  friend bool operator==(const Gtid&, const Gtid&) = default;
};

// MySQL's GTID set, or MariaDB's position, which stands for all of each domain up to its number.
class GtidSet {
 public:
  // Accepts MySQL's and MariaDB's syntax. Empty if the text is malformed.
  static std::optional<GtidSet> parse(std::string_view text);
  [[nodiscard]] std::string text() const;

  // The offset of a transaction is the size of the set that ends with it. That rises in commit
  // order, can be told without reading the log, and is the same on a replica.
  [[nodiscard]] Lsn last_offset() const { return Lsn{size_}; }
  // Every transaction of the set commits below this, and no other.
  [[nodiscard]] Lsn boundary() const { return Lsn{size_ + 1}; }

  [[nodiscard]] bool contains(const Gtid& gtid) const;
  [[nodiscard]] bool contains(const GtidSet& other) const;
  void add(const Gtid& gtid) { add(gtid, gtid.number); }
  // Adds `first` and the following GTIDs of its series, through number `last`.
  void add(const Gtid& first, std::uint64_t last);
  void add(const GtidSet& other);
  // This set without `gtid` and the later GTIDs of its series.
  [[nodiscard]] GtidSet before(const Gtid& gtid) const;
  // The highest of each series.
  [[nodiscard]] std::vector<Gtid> latest() const;
  // The binary form that COM_BINLOG_DUMP_GTID takes.
  [[nodiscard]] std::string encoded() const;

 private:
  struct Interval {
    std::uint64_t first;
    std::uint64_t last;
  };
  struct Series {
    // Ascending, with a hole between each two.
    std::vector<Interval> intervals;
    std::uint32_t server = 0;
  };

  bool add_spelled(std::string_view part);
  [[nodiscard]] bool covers(const std::string& series, Interval interval) const;

  std::map<std::string, Series> series_;
  std::uint64_t size_ = 0;
};

}  // namespace tidemark::mysql
