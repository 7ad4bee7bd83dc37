// Compares one sink's copy of one table with the source, while both may be changing.
//
// Both are scanned once, at no one moment, which gives suspects. Once the sink holds durably
// what the source had written by then, each suspect is read again on both sides, and most prove
// equal. A row that still differs is at fault only if no change to it lies between the sink's
// saved cursor before those reads and where the WAL ended after them. That is asked of the WAL
// itself, so it holds however busy the row is, and with the pipeline stopped.
#pragma once

#include <set>

#include "core/arena.h"
#include "state/items.h"
#include "transform/row_logic.h"
#include "transform/sink_copy.h"
#include "verify/report.h"
#include "verify/tally.h"

namespace tidemark {

class UnreadChanges;

class Comparison {
 public:
  // Called with the source's key of each row at fault. Nothing where there is none to mend it by.
  using OnFault = std::function<void(const std::optional<std::string>&)>;

  struct SourceAccess {
    const Config& config;
    std::shared_ptr<const Survey> survey;
    SourceProbe& probe;
    Items& items;
  };

  Comparison(const SourceAccess& with, const SinkConfig& sink, TableId table, SinkCopy copy,
             std::stop_token stop);

  void run(TableVerdict& verdict, const OnFault& on_fault);

 private:
  using Suspects = Tally::Suspects;
  using OnSourceRow = std::function<void(std::string_view id, Row values, Row source_row)>;

  // What one side holds under one id.
  struct Held {
    std::uint64_t count = 0;
    std::vector<std::uint64_t> columns;

    void add(Row values);
    friend bool operator==(const Held&, const Held&) = default;
  };
  struct Pair {
    Held source;
    Held sink;
  };
  using Pairs = std::map<std::string, Pair, std::less<>>;

  void judge(Suspects suspects, TableVerdict& verdict, const OnFault& on_fault);
  // Reads both sides again, and drops the suspects that are equal.
  Pairs read_again(Suspects& suspects);
  std::set<std::string> find_changing(const Suspects& suspects, UnreadChanges& unread);
  [[nodiscard]] Lsn saved_cursor() const;
  bool wait_for_pipeline();
  void count_fault(const std::string& id, const Pair& pair, TableVerdict& verdict) const;

  void scan_source(const OnSourceRow& on_row);
  void look_up_source(const std::vector<std::string>& keys, const OnSourceRow& on_row);
  void spell(Row row, const OnSourceRow& on_row);
  [[nodiscard]] std::optional<std::string> source_key(const Suspects::value_type& suspect) const;

  const SourceAccess& with_;
  const Config& config_;
  const SinkConfig& sink_;
  const SurveyedTable& table_;
  std::unique_ptr<TableAudit> audit_;
  SinkCopy copy_;
  std::stop_token stop_;
  RowLogic logic_{{}};
  Arena shaped_;
  bool is_shared_ = false;
};

}  // namespace tidemark
