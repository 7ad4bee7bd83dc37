// How each of a sink's dead letters is made good.
//
// A row with a key may have changed since, so it is read from the source again, by a copy job that
// is ordered within the stream. Only what nothing can overwrite is sent as it was: a log's rows
// without a key, outbox events and messages.
#pragma once

#include "config/shape_plan.h"
#include "engine/stage.h"
#include "engine/verbs/redrive/letter.h"

namespace tidemark {

class Remedies {
 public:
  // What a table's letters call for.
  struct Reading {
    enum class Extent : std::uint8_t { Keys, Backfill, Load };

    Extent extent = Extent::Keys;
    // Packed, in the order of SurveyedTable::key.
    std::set<std::string> keys;
    std::vector<std::size_t> letters;
    // Letters that only a reading by key makes good, since a backfill removes nothing from this
    // sink.
    std::vector<std::size_t> removals;
  };

  // `stage` and `sink` must outlive this object. A table is loaded again only into a sink that
  // `can_be_rebuilt`.
  Remedies(const Stage& stage, const SinkConfig& sink, bool can_be_rebuilt);

  // Enters a letter among the readings, or else gives the event that is to be sent. Throws
  // StopError if the letter must stay.
  std::unique_ptr<Batch> choose(std::size_t number, const Letter& letter);
  // For a sink that routes by a row's values: the delete that takes the letter's row from its old
  // route, which no reading can name. It is to be sent before the reading. Null if none is due.
  std::unique_ptr<Batch> departure(const Letter& letter);
  [[nodiscard]] const std::map<TableName, Reading>& readings() const { return readings_; }

 private:
  struct Known {
    const SurveyedTable* table = nullptr;
    ShapePlan plan;
  };

  const Known& known(const TableName& name);
  static bool add_keys(const Known& table, const Letter& letter, std::set<std::string>& keys);
  [[nodiscard]] std::unique_ptr<Batch> as_it_was(const Letter& letter, const Table* shaped) const;

  const Stage& stage_;
  const SinkConfig& sink_;
  bool can_be_rebuilt_;
  std::map<TableName, Known> known_;
  std::map<TableName, Reading> readings_;
};

}  // namespace tidemark
