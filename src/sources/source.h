// The contract between the engine and a database. A new source needs nothing else: implement it in
// a folder of its own, and add one line to registry.cpp.
//
// Offsets. Each committed transaction has one 64-bit offset (an Lsn). Offsets increase in commit
// order and are the same on every replay. Only a source may do arithmetic on them. A source whose
// own positions are not such numbers counts its transactions, and keeps the rest in the bookmark of
// each Checkpoint.
//
// Values. A table read and the stream give identical bytes.
//
// Errors. As for sinks: RetryError if trying again may help, StopError if a person must act, and
// Cancelled once `stop` is set. GapError says that the stream has lost changes.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "core/batcher.h"
#include "core/database_id.h"
#include "core/definitions.h"
#include "core/drift.h"
#include "core/error.h"
#include "core/notes.h"
#include "core/problem.h"
#include "core/selector.h"
#include "core/source_rows.h"
#include "os/crash_point.h"
#include "os/runner.h"

namespace tidemark {

// Where the stream can start again. It lies between two transactions.
struct Checkpoint {
  Lsn offset;
  // The rest of the position, in a format that only the source reads.
  std::string bookmark;

  friend bool operator==(const Checkpoint&, const Checkpoint&) = default;
};

// What the state remembers for the source.
struct SourceMemory {
  // Survey::record as it was last saved. Empty if there is no state.
  std::string record;
  // The last checkpoint that was saved. Empty until the stream has begun.
  std::optional<Checkpoint> released;
  // The highest ChangeReader::last_read() of this history.
  std::optional<Checkpoint> last_read;
  // The furthest point of the source's history that a sink or the journal is known to hold.
  Lsn furthest_seen;
  // Each sink holds nothing beyond `furthest_seen`, or can report its own position.
  bool knows_all_sent = false;
  // This process has surveyed the source before, and has lost no connection to it since.
  bool has_kept_contact = false;
  // No lane can be sent what commits below this, from the source or from the journal.
  Lsn oldest_needed;
  // The tables that some sink has been sent.
  std::set<TableName> delivered_tables;
  // For evidence that must be saved before the change that showed it is released.
  Notes notes;
  // The same, for keys that the source does not enforce.
  Notes key_notes;
  // While there is no record: what lookalikes_to_keep() gave when a pipeline here was dropped.
  std::string kept_lookalikes;
};

// The tables are not as the survey found them. No change that showed it was released.
class TablesOutdated : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// How the source stands, for the WAL budget, `wait` and the status.
struct SourceHealth {
  // The log that is kept for this pipeline.
  struct Retention {
    Lsn confirmed;
    std::uint64_t bytes = 0;
    // The source's own status text, such as a slot's wal_status.
    std::string status;
    // Bytes of log that can still be written before the source discards what we need.
    std::optional<std::int64_t> margin;
    bool is_being_read = false;
  };

  // When the source was asked. Everything committed by then lies below `inserted`.
  Instant asked;
  Lsn inserted;
  // The stream reaches this without a nudge.
  Lsn flushed;
  bool standby = false;
  // Tells one run of one server from any other.
  std::string started_at;
  // How far the server's clock is ahead of ours.
  Duration clock_lead{};
  // The most log that the source itself will keep for us.
  std::optional<std::uint64_t> retention_limit;
  std::optional<Retention> retention;
  // False if the log expires by itself, so that a sink's backlog is safe only in the journal.
  bool keeps_log_for_us = true;
  // The least time until it may remove log that the stream needs. Nothing if never, or unknown.
  std::optional<Duration> time_to_expiry;
  // Each warning's text includes its fix.
  std::vector<std::string> warnings;
  // `inserted` in the source's own words, if it has any.
  std::string position;

  // An offset that lies beyond every commit at or before `offset`, and that the stream will reach
  // once the log is flushed through `offset`.
  [[nodiscard]] Lsn beyond(Lsn offset) const { return offset < flushed ? offset.next() : offset; }
  // Whether the stream may need SourceProbe::nudge() to reach `offset`.
  [[nodiscard]] bool may_stall_before(Lsn offset) const {
    return flushed < inserted && offset <= inserted;
  }
};

// Asks the source how it stands. Cheap enough for every second. One thread at a time.
class SourceProbe {
 public:
  virtual ~SourceProbe() = default;

  virtual SourceHealth health() = 0;
  // After health(), for a source that keeps no log for us: adds how safe the checkpoint is.
  virtual void judge(const Checkpoint& /*released*/, SourceHealth& /*health*/) {}
  // Has an idle source flush its log.
  virtual void nudge() = 0;
  // An offset that the stream will reach, and that lies beyond every commit at or before `offset`,
  // or made by now if there is none.
  virtual Lsn reachable(std::optional<Lsn> offset) = 0;
  // Whether the log that the source keeps under our name is the one that `memory` describes.
  virtual bool retains_for(const SourceMemory& memory) = 0;
  // Lets the source forget all that it keeps for us, if that is still more than `budget`.
  virtual void give_up_retention(std::uint64_t budget) = 0;
};

// Reads whole committed transactions, in commit order. read() does not wait for new changes. One
// thread at a time.
class ChangeReader {
 public:
  // What capture is doing, by which a reader may choose how to read.
  struct Conditions {
    // False under backpressure: read() then keeps the connection alive, and gives no changes.
    bool has_room = true;
    // Every lane is following and idle.
    bool lanes_are_idle = false;
    // A lane is waiting for more, and another has not finished.
    bool lanes_are_uneven = false;
    // The time that the busiest lane has spent on deliveries, from any start.
    Duration busy_time{};
    // Nothing beyond this is needed.
    std::optional<Lsn> until;
    std::optional<SourceHealth> health;
  };
  enum class Input : std::uint8_t {
    More,
    // The source has sent nothing more so far.
    Drained,
    // The reader will go on once all that it has given is released.
    AwaitsRelease,
  };

  virtual ~ChangeReader() = default;

  // Reads a bounded amount, and at most one batch. Call it regularly even without room. Throws
  // TablesOutdated.
  virtual Input read(Batcher& out, const Conditions& conditions, Instant now) = 0;
  // When to call read() again, after it said `input`.
  virtual Runner::Turn next_turn(Input input, const Conditions& conditions, Instant now) = 0;
  // Call with each output of the batcher, before a lane can have it. The batch is null for a
  // stretch of log that held nothing. If this throws, that output and all later ones must be
  // discarded.
  virtual void vouch_for(const Batch* /*batch*/, Lsn /*through*/) {}

  // The source has forgotten what commits below this.
  [[nodiscard]] virtual Lsn released() const = 0;
  [[nodiscard]] virtual bool takes_release() const { return true; }
  // The checkpoint for an offset that the reader has announced. The caller saves it, and only then
  // passes it to release().
  virtual Checkpoint checkpoint_at(Lsn offset) = 0;
  virtual void release(const Checkpoint& checkpoint, Instant now) = 0;
  // Evidence of all that the reader has given, by which a survey can tell whether the source still
  // has what sinks hold beyond the last release. `announced` is the last offset that it announced.
  [[nodiscard]] virtual std::optional<Checkpoint> last_read(Lsn /*announced*/) const {
    return std::nullopt;
  }
  // Waits until the source has taken the last release.
  virtual void await_release() = 0;
  // Throws TablesOutdated if the stream's silence may not have meant that nothing changed.
  virtual void require_complete() = 0;
};

struct StreamRequest {
  // What commits below this is not needed.
  Lsn from;
  // The furthest offset ever released. A source that has discarded log beyond it has a gap.
  Lsn released;
  // Some sink describes columns' nullability and defaults.
  bool follows_constraints = false;
  Notes notes;
  Notes key_notes;
  CrashPoint crash_point;
  // Notified when read() has news other than input.
  const Wakeup* wakeup = nullptr;
  std::stop_token stop;
};

// Which transactions one read of a table shows.
class ReadView {
 public:
  virtual ~ReadView() = default;

  // Whether the read shows that transaction. False when in doubt.
  [[nodiscard]] virtual bool surely_shows(Xid xid, Lsn commit) const = 0;
  // Every commit that it shows is below this.
  [[nodiscard]] virtual Lsn upper_bound() const = 0;
};

// Reads one table by its key, each piece in a short transaction of its own. Rows have the table's
// shape; a document's hold only the key. Keys are packed in the order of SurveyedTable::key.
class TableReader {
 public:
  using OnRow = std::function<void(Row)>;
  // Null if the table was rewritten meanwhile: read again.
  using View = std::shared_ptr<const ReadView>;
  // A commit that was visible at `time` is below `offset`, which the stream will reach.
  struct Flushed {
    Instant time;
    Lsn offset;
  };

  virtual ~TableReader() = default;

  // Up to `limit` rows in the order of the key, after that one unless it is empty. `condition` is
  // the user's SQL, or empty.
  virtual View read_after(const std::string& key, const std::string& condition, std::size_t limit,
                          const OnRow& on_row) = 0;
  // A key that is not even of the right type has no row.
  virtual View read_keys(std::span<const std::string> keys, const OnRow& on_row) = 0;
  // Returns once every transaction that had written to the table has ended, or with `anywhere`,
  // that had written at all. `on_wait` is told how many are left.
  virtual void wait_out_writers(bool anywhere, const std::function<void(std::size_t)>& on_wait) = 0;
  // A view's upper bound may lie in log that nothing flushes for a while.
  virtual Flushed flushed() = 0;
  // The server's estimate of the table's rows, or zero if it has none.
  virtual std::uint64_t estimated_rows() = 0;
};

// The sink took nothing from a snapshot for too long.
class SnapshotAbandoned : public RetryError {
 public:
  using RetryError::RetryError;
};

// Whole tables as of one point of the stream, read in the background. No call waits. A
// failure of the reading is thrown by the next call.
class Snapshot {
 public:
  struct Status {
    // The snapshot's offset, once known. It shows every transaction that commits below this. Only
    // in SnapshotRequest::exact_tables is it sure to show no later one.
    std::optional<Lsn> point;
    // While the source is holding the snapshot up: its point will be above this.
    Lsn floor;
    std::uint64_t total_bytes = 0;
  };
  struct Piece {
    enum class Kind : std::uint8_t {
      Rows,
      // With the rows so far, a later snapshot can go on from `cursor`.
      Checkpoint,
      End,
      // The table changed under the snapshot. `cursor` says how.
      Abandoned,
    };

    Kind kind = Kind::Rows;
    TableId table = 0;
    // Op::Read events, in one transaction that has no position yet.
    std::unique_ptr<Batch> rows;
    std::string cursor;
    // The share of total_bytes that a checkpoint completes.
    std::uint64_t bytes = 0;
  };

  virtual ~Snapshot() = default;

  virtual Status status() = 0;
  // Each table's last piece is an End or an Abandoned.
  virtual std::optional<Piece> take() = 0;
  // Restarts SnapshotRequest::patience, for a caller that makes progress without taking a piece.
  virtual void still_wanted() = 0;
};

// The point at which a new stream begins, held open so that snapshots can be taken exactly there.
class StreamStart {
 public:
  virtual ~StreamStart() = default;

  [[nodiscard]] virtual Checkpoint checkpoint() const = 0;
};

struct SnapshotRequest {
  // The tables to read, each with the cursor to resume from, or an empty one.
  std::map<TableId, std::string> tables;
  // Tables that must be read exactly at the point, because replaying the stream would not repair a
  // newer row.
  std::set<TableId> exact_tables;
  // The stream start to read at. If null, the snapshot picks its own point.
  std::shared_ptr<const StreamStart> start;
  std::size_t workers = 1;
  // A snapshot holds vacuum back, so it is abandoned if nothing is taken for this long.
  Duration patience;
  const Wakeup* wakeup = nullptr;
  std::stop_token stop;
};

// What one lane looks up in the source while it delivers. It connects only when needed.
class Lookups : public SourceRows {
 public:
  using Output = std::function<void(std::unique_ptr<Batch>)>;

  virtual ~Lookups() = default;

  // A commit is in the stream before other connections can see it.
  virtual void wait_until_visible(const std::vector<Xid>& xids) = 0;
  // The documents in `route` that the batch's changes affect, as they are now.
  virtual void rebuild_documents(const Batch& changes, const Route& route, const Output& out) = 0;
  // Builds the documents for a backfill chunk, whose Read events hold only keys.
  virtual void build_documents(const Batch& keys, const Route& route, const Output& out) = 0;
  // Call regularly. An idle connection can hold the source's shutdown up.
  virtual void close_if_old(Instant now) = 0;
};

// Deletes outbox rows whose events have been delivered. One thread at a time.
class RowDeleter {
 public:
  virtual ~RowDeleter() = default;

  // Deletes rows by packed key, after waiting for `xids` to become visible.
  virtual void remove(const std::map<TableId, std::vector<std::string>>& keys,
                      const std::vector<Xid>& xids) = 0;
  virtual void close_if_old(Instant now) = 0;
};

// What `verify` asks of the source about one table. Unlike a TableReader it builds documents.
class TableAudit {
 public:
  using OnRow = std::function<void(Row)>;

  virtual ~TableAudit() = default;

  // Reads every row, without one long snapshot that would hold vacuum back.
  virtual void scan(const OnRow& on_row) = 0;
  virtual void look_up(const std::vector<std::string>& keys, const OnRow& on_row) = 0;
  // False if after `patience` the stream may still be ahead of what reads show.
  virtual bool wait_until_stream_is_visible(Duration patience) = 0;
};

struct SurveyedTable {
  std::shared_ptr<const Table> shape;
  // A fingerprint of how the table is published. It differs after anything that could have kept
  // some of the table's changes out of the stream. Its high half is common to all tables.
  std::uint64_t listing = 0;
  // One transaction published the table and gave it its name, taking that from its predecessor.
  bool is_listed_since_named = false;
  // For a document, a digest of its query and columns.
  std::string query_digest;
  // The columns by which rows are looked up, in that order.
  std::vector<std::size_t> key;
  // For a document: the table that has its keys, and all that it reads.
  std::optional<TableId> root;
  std::set<TableId> reads;
  // It is only there to keep documents up to date, or is a retired outbox.
  bool is_for_no_sink = false;
  // Set if the table was followed and has been dropped or renamed, so that it cannot be read. Log
  // sinks still get its changes below this offset. Zero once none are left.
  std::optional<Lsn> gone_at;
  // `drift` and `former_name` compare the table with the record that the survey was given.
  std::optional<Drift> drift;
  std::optional<TableName> former_name;
  // A fingerprint of the table's partitions.
  std::uint64_t partitions = 0;
  // Unread changes may show that a column is hidden, so it must not be read before capture has
  // passed the survey's end.
  bool may_hide_more = false;
  // Why this role could not read every row.
  std::vector<Problem> read_obstacles;

  [[nodiscard]] bool is_document() const { return root.has_value(); }
};

// What keeps a table that the config asks for from being followed, or fails the application's
// writes to one that is. The other tables go on.
struct TableProblem {
  TableName table;
  std::string cause;
  std::string fix;
  bool is_followed = false;

  friend bool operator==(const TableProblem&, const TableProblem&) = default;
};

// The source as it was at one moment. Immutable, and safe from any thread. Readers keep it alive.
class Survey : public std::enable_shared_from_this<Survey> {
 public:
  virtual ~Survey() = default;

  // By table id.
  std::vector<SurveyedTable> tables;
  // Tables of the record that no longer exist.
  std::vector<TableName> dropped;
  std::vector<TableProblem> problems;
  std::string database;
  DatabaseId id;
  Dialect dialect = Dialect::Postgres;
  // Text values may hold bytes that are invalid in the database's encoding.
  bool may_have_bad_text = false;
  // The decimal places of the database's currency. The text of a `money` has two, whatever this is.
  int money_digits = 2;
  // The stream carries these tables as the config asks for them.
  bool is_published = false;

  // Why the stream cannot go on from where the memory says that the pipeline is.
  std::optional<std::string> gap;
  // The memory is of this source, and of the stream that the config names.
  bool is_remembered_stream = false;
  // Where the stream would start. Nothing if it has not begun.
  std::optional<Checkpoint> kept_from;
  // SourceMemory::last_read, if it is of the history that the stream goes on with.
  std::optional<Checkpoint> last_read;
  // The end of the log. The stream reaches it.
  Lsn end;
  // The source shares the history that the memory describes only up to here.
  Lsn shared_history;
  // No failover can undo a change that has been streamed.
  bool outlives_failover = false;
  // For SourceMemory, as JSON in a versioned format of the source's.
  std::string record;

  // Each of these tables and each dropped one, with every column that it has had.
  [[nodiscard]] virtual std::vector<std::shared_ptr<const Table>> past_shapes(
      const std::set<TableId>& followed) const = 0;
  // The names of the columns from which the source generates this one, of one of these shapes.
  [[nodiscard]] virtual std::set<std::string> inputs_of(const Table& /*table*/,
                                                        const Column& /*column*/) const {
    return {};
  }
  // Whether a snapshot can go on from that cursor.
  [[nodiscard]] virtual bool can_resume(TableId table, const std::string& cursor) const = 0;
  // Whether the tables are no longer as described here.
  [[nodiscard]] virtual bool is_outdated(const std::stop_token& stop) const = 0;

  // A sink holds changes of this commit, and the stream has passed it without any. That is harmless
  // if their tables are no longer followed. Throws GapError if the source lacks the commit, and
  // gives the drift of every table if it cannot tell.
  [[nodiscard]] virtual std::optional<Drift> account_for(Lsn /*commit*/,
                                                         const std::stop_token& /*stop*/) const {
    return std::nullopt;
  }

  // The schema objects of the whole database. Throws RetryError if the survey is outdated.
  [[nodiscard]] virtual Definitions definitions(Definitions::Scope /*scope*/,
                                                const std::stop_token& /*stop*/) const {
    return {};
  }
  // Describes each transaction that has written to a table and has not ended.
  [[nodiscard]] virtual std::vector<std::string> open_writers(
      const std::stop_token& /*stop*/) const {
    return {};
  }

  [[nodiscard]] virtual std::unique_ptr<Snapshot> snapshot(SnapshotRequest request) const = 0;
  // Throws RetryError if the survey is outdated.
  [[nodiscard]] virtual std::unique_ptr<TableReader> reader(TableId table,
                                                            std::stop_token stop) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Lookups> lookups(std::stop_token stop) const = 0;
  // Throws if the role cannot delete from one of `outboxes`.
  [[nodiscard]] virtual std::unique_ptr<RowDeleter> deleter(const std::set<TableId>& outboxes,
                                                            std::stop_token stop) const = 0;
  [[nodiscard]] virtual std::unique_ptr<TableAudit> audit(TableId table,
                                                          std::stop_token stop) const = 0;
  // The changes that the source still keeps for the pipeline, read without disturbing it.
  [[nodiscard]] virtual std::unique_ptr<ChangeReader> unread_changes(
      StreamRequest request) const = 0;
};

// The table names that some log sink lists. A table that was created and dropped between two
// surveys matters only to those sinks, and picking it up restarts the stream for every lane.
struct LoggedNames {
  // If unset, every name is listed.
  std::optional<std::vector<TablePattern>> patterns;

  [[nodiscard]] bool contains(const TableName& name) const {
    return !patterns || any_matches(*patterns, name);
  }
};

// One thread at a time, but for the const members. No call leaves a transaction open or a lock
// held, so the caller may wait for sinks in between.
class Source {
 public:
  struct Findings {
    std::vector<Problem> problems;
    std::vector<Problem> warnings;
    // All tables of the database, for grouping warnings.
    std::set<TableName> table_names;
    // See Survey::gap. It is found even if the tables cannot be.
    std::optional<std::string> gap;
    // Why a snapshot with a point of its own could not be taken now.
    std::optional<Problem> snapshot_obstacle;
    // Null if the source cannot be read. Its record is empty if the stream cannot be.
    std::shared_ptr<const Survey> survey;
    bool has_all_tables = false;
    // Some process is reading this pipeline's stream now.
    bool is_being_read = false;
  };
  struct Tail {
    std::shared_ptr<const Survey> survey;
    std::unique_ptr<ChangeReader> changes;
  };
  struct DropRequest {
    bool dry_run = false;
    // Called once the stream is gone, with the tables that are left.
    std::function<void(const Survey&)> release_sinks;
  };

  virtual ~Source() = default;

  // Call before the first survey.
  virtual void set_logged_names(const LoggedNames& /*names*/) {}

  // The life of a stream. survey() changes nothing, and refuses what could not be published. With
  // `takes_over`, whoever is reading the stream may be a frozen predecessor, and is cut off.
  virtual std::shared_ptr<const Survey> survey(const SourceMemory& memory, bool takes_over) = 0;
  // Discards the stream after a gap. Until the next record is saved, the old one still shows a gap.
  virtual void end_stream() = 0;
  // Has the stream carry the last survey's tables, and surveys them again.
  virtual std::shared_ptr<const Survey> publish(const SourceMemory& memory) = 0;
  // Starts a new stream. Call after publish(), once the survey's record is saved.
  virtual std::shared_ptr<const StreamStart> begin_stream(bool for_snapshots) = 0;
  // Opens the stream. Call once for each survey, after publish().
  virtual std::unique_ptr<ChangeReader> changes(StreamRequest request) = 0;
  // As SourceProbe::reachable().
  virtual Lsn reachable(std::optional<Lsn> offset) = 0;
  // Closes the connections that the calls above keep.
  virtual void disconnect() = 0;

  [[nodiscard]] virtual std::unique_ptr<SourceProbe> probe(std::stop_token stop) const = 0;
  // The tables as survey() would find them, beside a running pipeline.
  [[nodiscard]] virtual std::shared_ptr<const Survey> preview(const SourceMemory& memory) const = 0;
  // Tries all that a pipeline needs, changes nothing, and goes on after each failure.
  [[nodiscard]] virtual Findings check(const SourceMemory& memory) const = 0;
  // Changes from now on, in a stream that leaves nothing behind. `accept` may refuse the tables.
  [[nodiscard]] virtual Tail tail(const SourceMemory& memory, StreamRequest request,
                                  const std::function<void(const Survey&)>& accept) const = 0;
  // Throws unless the memory is of the stream that the config names.
  virtual void require_same_stream(const SourceMemory& memory) const = 0;
  // Removes what the pipeline has made in the source. True if its notes must outlive the state.
  [[nodiscard]] virtual bool drop(const SourceMemory& memory, const DropRequest& request) const = 0;
};

}  // namespace tidemark
