#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/event.h"

namespace tidemark {

// Fetches what an update did not carry, for a sink that cannot keep the value it already has.
class SourceRows {
 public:
  enum class LastWriter : std::uint8_t {
    MayBeAnother,
    // The event, or a later change of its transaction.
    ItsTransaction,
    TheEvent,
  };

  // The event's new row, with the values of those columns read from the source once the event's
  // transaction is visible there. Those values are today's, and so may be newer than the event.
  //
  // Nothing if no row has that key any more. A later event then deletes or moves it, so leaving the
  // row out for now is right in the end. The row lasts until the next call.
  virtual std::optional<Row> complete(const Event& event,
                                      const std::vector<std::size_t>& holes) = 0;
  // After complete(): what made the row that has the event's key now.
  virtual LastWriter last_writer(const Event& /*event*/) { return LastWriter::MayBeAnother; }
  // Reads the source's present row with the key of `keyed`, on the terms of complete(). Throws
  // RowRefused if the table's rows cannot be found by key.
  virtual std::optional<Row> look_up(const Table& table, Row keyed);

 protected:
  ~SourceRows() = default;
};

}  // namespace tidemark
