#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/position.h"
#include "core/schema.h"
#include "core/time.h"

namespace tidemark {

using Xid = std::uint32_t;

// One column of one row: a view of the server's text, or the reason there is none.
class Value {
 public:
  enum class Kind : std::uint8_t {
    Text,
    Null,
    Unchanged,  // A TOAST value that this update left alone, so the server did not send it.
    Absent,     // Not part of the old row that the server logged.
  };

  constexpr explicit Value(Kind kind = Kind::Null) : kind_{kind} {}
  constexpr explicit Value(std::string_view text)
      : data_{text.data()}, size_{static_cast<std::uint32_t>(text.size())}, kind_{Kind::Text} {}

  [[nodiscard]] constexpr Kind kind() const { return kind_; }
  [[nodiscard]] constexpr bool has_text() const { return kind_ == Kind::Text; }
  [[nodiscard]] constexpr bool is_known() const { return has_text() || kind_ == Kind::Null; }
  [[nodiscard]] constexpr std::string_view text() const { return {data_, size_}; }

 private:
  const char* data_ = nullptr;
  std::uint32_t size_ = 0;
  Kind kind_;
};

// One value for each column of the table.
using Row = std::span<const Value>;

enum class Op : std::uint8_t {
  Read,
  Insert,
  Update,
  Delete,
  Truncate,
  Message,
  Begin,
  Commit,
  Outbox,  // A domain event: see outbox_event.h. Only for sinks that carry messages.
  Loaded,  // Says how far a table's loads have come. Only for sinks that record that.
  Schema,  // The table has this shape from here on. Only for logs that ask for it.
};

// Marks the last row of a table or of a whole load. Set only if some sink reads it.
enum class LoadEnd : std::uint8_t { No, OfTable, OfLoad };

// Why no sink can apply a change as it stands.
enum class Defect : std::uint8_t {
  None,
  LacksKey,
  PartialTruncate,
  // Only in a dead letter: one of the sink's expressions failed on it.
  Unevaluated,
};

// For an update whose source logged no new row: the outcome of reading the row later. What was
// found may be newer than the update. If the row had gone, its columns are Unchanged and a later
// event removes it.
enum class Lookup : std::uint8_t { None, Found, Gone };

std::string_view op_name(Op op);

enum class EventSource : std::uint8_t {
  // A transaction of the source, which has an id.
  Stream,
  // A message that was sent outside any transaction.
  LoneMessage,
  // A load's rows, from one exact snapshot.
  Snapshot,
  // Rows read from the source while the stream goes on: a backfill, a repair or a rebuilt document.
  // A Read replaces whatever has its key, and Delete and Truncate occur too. `commit_lsn` and `seq`
  // are those of a nearby change.
  Refresh,
};

// The transaction of a run of events, or the load or refresh that stands in for one.
struct Transaction {
  // For a load, the snapshot's point.
  Lsn commit_lsn;
  std::optional<Xid> xid;
  std::optional<Timestamp> time;
  // The replication origin that made the changes, if any.
  std::string origin;
  EventSource source = EventSource::Stream;

  // These three are only passed on in output formats, and never used to resume. Zero means unknown.
  Lsn first_lsn;
  Lsn previous_commit_end;
  Lsn origin_lsn;
  // From a binlog: its GTID, the file, and the server and the connection that committed it.
  std::string gtid;
  std::string log_file;
  std::uint32_t server = 0;
  std::uint32_t thread = 0;
  // For a transaction in MongoDB: its session's id in Extended JSON, and its number there.
  std::string session;
  std::uint64_t number_in_session = 0;

  [[nodiscard]] bool is_source_transaction() const { return source == EventSource::Stream; }
  [[nodiscard]] bool is_snapshot() const { return source == EventSource::Snapshot; }
  [[nodiscard]] bool is_refresh() const { return source == EventSource::Refresh; }
  // Whether the events were read from the tables, and not from the stream.
  [[nodiscard]] bool was_read() const { return is_snapshot() || is_refresh(); }
};

struct Event {
  Op op = Op::Read;
  LoadEnd load_end = LoadEnd::No;
  Defect defect = Defect::None;
  // For a Read or a Delete: the row was asked for by its key, under which the sink may hold an
  // older row.
  bool is_read_by_key = false;
  Lookup lookup = Lookup::None;
  // Null for a message, a begin and a commit.
  const Table* table = nullptr;
  const Transaction* transaction = nullptr;
  // Counts from 1 within a source transaction; otherwise 0, but see EventSource::Refresh and
  // load_mark().
  std::uint64_t seq = 0;
  // Empty when the server sent none.
  Row old_row;
  // For a message, its prefix and its content.
  Row new_row;
  // For a change: where its record is in the log, which is neither unique nor increasing. A MongoDB
  // change stores debezium::NumberTypes here instead. Other events store what commit_end() or
  // load_mark() returns.
  Lsn wal_record;
  // For an update: MongoDB's updateDescription, in Extended JSON. Shape rules do not look inside
  // it, so it is dropped for a table that has a rule.
  std::string_view update_description;

  [[nodiscard]] std::vector<std::size_t> unchanged_columns() const;

  // Whether an update gave any of these columns another value.
  [[nodiscard]] bool changes(std::span<const std::size_t> columns) const;

  // The old row. An update without one implies only that its key did not change, so for that a row
  // with just the key is built in `space`.
  [[nodiscard]] Row row_before(std::vector<Value>& space) const;

  // The row that the event's key is read from.
  [[nodiscard]] Row keyed_row() const { return op == Op::Delete ? old_row : new_row; }

  // For Op::Commit: where the stream can start again after it.
  [[nodiscard]] Lsn commit_end() const { return wal_record; }
  // For Op::Loaded. A table's marks increase within an epoch.
  [[nodiscard]] Position load_mark() const { return {wal_record, seq}; }

  // Events that were read from the tables have no place in the stream.
  [[nodiscard]] std::optional<Position> position() const {
    if (transaction->was_read()) return std::nullopt;
    if (op == Op::Begin) return Position::begin_of(transaction->commit_lsn);
    if (op == Op::Commit) return Position::commit_of(transaction->commit_lsn);
    return Position::change(transaction->commit_lsn, seq);
  }
};

// Event::wal_record for a binlog: where the event is in its file, and which of its rows this is.
constexpr Lsn place_in_binlog(std::uint32_t position, std::uint32_t row) {
  return Lsn{std::uint64_t{position} << 32U | row};
}

// Explains the event's defect, which must not be None.
std::string defect_text(const Event& event);

}  // namespace tidemark
