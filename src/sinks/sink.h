// The contract between the pipeline and a destination. A new sink needs nothing else: implement
// Sink in a folder of its own, and add one line to the table in registry.cpp.
//
// Life cycle. The constructor reads its settings and does no I/O. Then, once for each attempt of
// its lane: open(), start(), any number of write() and advance(), and close(). No two calls
// overlap, though they come from different threads. close() follows open() whatever happened,
// also when open() threw, and may come twice.
//
// Order. Deliveries come in order. A load's events come between two transactions, and for a sink
// that hides replays before any: for each table a Truncate if the sink may hold its rows, then its
// rows, mixed with other tables'. Source transactions follow in
// commit order, each between a Begin and a Commit, and one may span any number of deliveries. A
// message sent outside any transaction has neither. A delivery of refreshed rows (see Transaction)
// can come between any two others, and then repeats the id of the one before. So does each but the
// last piece of a batch whose unchanged values were too large to read again all at once.
//
// Replay. After close() or a crash, everything not reported durable comes again, and so may some
// that was. A sink that stores a position with its data is sent only what lies after it. For any
// sink, the first delivery can start in the middle of a transaction. Loads have no positions: an
// unfinished one starts again with a Truncate, or goes on, and then a row may come that is there.
// Into a shared table with a key, an unfinished first load always goes on.
//
// Memory. A delivery counts against the lane's budget for as long as the sink keeps its batch,
// and nothing more is delivered while the budget is spent. So a sink that can only become durable
// at a later Commit must let go of each batch as soon as it has sent it.
//
// Errors. Throw RetryError if trying again may help and StopError if a person must act; either
// closes this sink alone. A refused password is LoginRefused. Blocking is fine, but a long wait
// must throw Cancelled once `stop` is set.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "core/batch.h"
#include "core/database_id.h"
#include "core/definitions.h"
#include "core/error.h"
#include "core/hidings.h"
#include "core/notes.h"
#include "core/problem.h"
#include "core/retry_policy.h"
#include "core/source_rows.h"
#include "sinks/durable_log.h"
#include "sinks/sink_status.h"
#include "sinks/table_copy.h"

namespace tidemark {

struct SinkTable {
  // Its shape at start-up. Events carry their own, which may be older or newer.
  std::shared_ptr<const Table> shape;
  // What the user wants it called in this sink.
  std::optional<std::string> rename;
  // The source's columns that the sink's shape leaves out. Set only in SinkContext::tables.
  std::set<std::string> excluded;
  // Likewise set only there.
  Hidings hidings;

  [[nodiscard]] TableName name() const {
    return {shape->name.schema, rename.value_or(shape->name.table)};
  }
};

struct SinkContext {
  std::string pipeline;
  std::string database;
  DatabaseId source;
  Dialect dialect = Dialect::Postgres;
  // All of the pipeline's source tables, including those that this sink does not get.
  std::set<TableName> source_tables;
  // The tables that this sink gets.
  std::vector<SinkTable> tables;
  // Those that the config does not name, which a mirror may go without. See admit_tables().
  std::set<TableId> optional_tables;
  // Every table that this sink has ever been sent, which its settings may go on naming.
  std::set<TableName> recorded_tables;
  // The former names of renamed tables, as shapes with no columns. In a mirror that does not follow
  // DDL, start() removes the rows kept under those names.
  std::vector<SinkTable> renamed_away;
  // The tables for which a rebuild has been requested.
  std::set<TableId> rebuilds;
  // Asks the source. Throws RetryError if its tables are no longer as above.
  std::function<Definitions(Definitions::Scope)> definitions;
  // The sink may be sent outbox events. Outbox tables are not among the tables above.
  bool has_outbox = false;
  // Whether others write rows to a mirror's destinations too. Unless the user says, a destination
  // is shared if another pipeline writes it, or if it held rows before our first load. From a
  // shared one a sink removes only rows known to be ours; where it would have to remove all rows,
  // it throws shared_destination().
  std::optional<bool> shared;
  // The tables whose shape rules leave out updates, deletes and truncates.
  std::set<TableId> insert_only_tables;
  // The tables that the state does not record for this sink, which it was never sent.
  std::set<TableId> new_tables;
  // What the state records as SinkStatus::incarnation, by sink name: for this sink, and for those
  // that have left the config, one of which it may have been.
  std::map<std::string, std::string> earlier_incarnations;
  // Another instance may run the pipeline between two sessions of this one, so what a sink wrote
  // on this machine's disk can be out of date.
  bool has_standbys = false;
  // Only for check(): another process may have the destination open for this pipeline.
  bool may_be_running = false;
  // For what does not fit in memory.
  std::filesystem::path scratch_dir;
  // batch.memory. The batches that the sink keeps and its own buffers may take half of it.
  std::size_t memory_budget = 0;
  // False only under [unsafe].
  bool require_primary_key = true;
  // Storage in the pipeline's state, for what the sink cannot keep at its destination. Usable from
  // open() to close().
  Notes notes;
  // Storage like `notes`, reserved for RouteList.
  Notes routes;
  std::stop_token stop;
};

// How a sink reports that batches would survive any crash, its own or the destination's. Only this
// lets the source discard them. Call from start(), write() or advance(); a sink must reach
// durability by itself, without waiting for more deliveries.
class Receipts {
 public:
  virtual void durable_through(BatchId batch) = 0;
  // Reports progress within one long step, so that it is not taken for a stall. Cheap to call.
  virtual void still_working() = 0;
  // The bytes that the sink keeps in buffers of its own, which then count against the budget. It
  // must be able to free them without further deliveries. Only from write() and advance().
  virtual void holding(std::size_t bytes) = 0;
  // A request failed, and the sink will repeat it by itself. `refused` is null unless one row is
  // the cause, which a person can then have skipped.
  virtual void retrying(std::string_view why, const Event* refused) = 0;

 protected:
  ~Receipts() = default;
};

// For a TRUNCATE or a reload of `table`, whose `destination` is shared for the reason `why`.
StopError shared_destination(const TableName& table, std::string_view destination,
                             std::string_view why);

// Where a sink takes a row that its destination will never accept.
class Rejects {
 public:
  // Throws StopError, unless the user chose to set such rows aside. The sink then goes on.
  virtual void reject(const Event& event, const RowRefused& refusal) = 0;
  // Whether the user chose to set refused rows aside as dead letters.
  [[nodiscard]] virtual bool sets_rows_aside() const { return false; }
  // Whether reject() would set this particular row aside.
  [[nodiscard]] virtual bool sets_aside(const Event& /*event*/) const { return sets_rows_aside(); }
  // A copy job that has yet to begin will read that change's row, so no harm comes of passing it
  // over, and reject() does. It may be from before a migration.
  [[nodiscard]] virtual bool is_superseded(const Event& /*event*/) const { return false; }
  // Makes the dead letters durable. Call before storing a position; Receipts does so by itself.
  virtual void sync() = 0;

  template <typename Work>
  void guard(const Event& event, Work work) {
    try {
      work();
    } catch (const RowRefused& refusal) {
      reject(event, refusal);
    }
  }

 protected:
  ~Rejects() = default;
};

struct SinkSession {
  // To be stored with any position. One stored under another epoch no longer means anything.
  Epoch epoch;
  Receipts* receipts = nullptr;
  // Reads rows from the source, as for unchanged TOAST values. Use only inside write().
  SourceRows* source = nullptr;
  Rejects* rejects = nullptr;
  // Throws if another instance may have taken over. The pipeline asks before each call; a sink
  // asks after waiting inside one.
  std::function<void()> require_lease = [] {};
  // For a request that the sink repeats by itself. Giving up is left to the lane.
  RetryLimits backoff;
  // The tables that are about to be read again from start to end, so that start() may spoil their
  // rows.
  std::set<TableId> rereads;
  // Whether the table has a copy job, and so may hold rows from two moments.
  std::function<bool(TableId)> is_being_read = [](TableId) { return false; };
  // By table, the id of a new place that gets every event too, until finish_rebuild(). start()
  // makes it, and removes any other that is unfinished.
  std::map<TableId, std::string> rebuilds;

  std::stop_token stop;
};

struct Delivery {
  BatchId id = 0;
  // May be empty, and must be reported durable even so.
  std::vector<Event> events;
  // For a sink that hides replays: it has now been given again all that it was ever given. Set on
  // one delivery of each session, which is empty and lies between two transactions.
  bool ends_replay = false;
  // Owns what the events point to.
  std::shared_ptr<const Batch> batch;

  // Batches grow only while a sink is busy, so a small one means that little is waiting.
  [[nodiscard]] bool is_small() const { return events.size() < 512; }
};

// What is left to say before an application moves to a sink's destination.
struct CutoverReport {
  std::vector<std::string> done;
  // What was not copied, and does not stand in the way.
  std::vector<std::string> remarks;
  std::vector<Problem> obstacles;
};

class Sink {
 public:
  Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  virtual ~Sink() = default;

  // For logs, so without secrets. Two sinks that would write to the same place give the same text.
  [[nodiscard]] virtual std::string destination() const = 0;
  [[nodiscard]] virtual SinkCapabilities capabilities() const = 0;

  // Connects, refuses or leaves out tables that it cannot hold, and says what it holds durably.
  virtual SinkStatus open(const SinkContext& context) = 0;
  virtual void start(const SinkSession& session) = 0;
  // Returning means that the delivery is accepted, not that it is durable: see Receipts.
  virtual void write(Delivery delivery) = 0;
  // Works towards durability. Called after each write, and at the time that it returns, if any.
  virtual std::optional<Instant> advance() = 0;
  virtual void close() noexcept = 0;

  // For SinkCapabilities::shows_late: makes all that was reported durable visible to readers.
  virtual void show() {}
  // For work that needs whole tables, such as making indexes. Called again and again while no table
  // has a copy job and all is durable, so it must be cheap when none is due. False if some is left.
  virtual bool settle() { return true; }
  // Switches readers to the table's rebuilt place, and removes the old one. May be called twice.
  virtual void finish_rebuild(TableId /*table*/) {}

  // Returns or throws what open() would, while the sink is closed. It must change nothing, and must
  // not disturb another process that has the destination open. So a sink whose open() does
  // overrides it. An incarnation that open() would make up may be any that is new.
  virtual SinkStatus check(const SinkContext& context) {
    close();
    SinkStatus status = open(context);
    close();
    return status;
  }
  // On the same terms, once check() has passed and the start is planned: throws what start() would
  // in that epoch, or the Truncate that begins a load of each of the `replaced` tables.
  virtual void check_start(const SinkContext& /*context*/, const Epoch& /*epoch*/,
                           const std::set<TableId>& /*replaced*/) {}
  // For `tidemark drop`, while the sink is closed and once the slot is gone: releases what the sink
  // keeps open or reserved at its destination for this pipeline. Rows stay. It may come twice, or
  // for a sink that never ran, and the context lacks the tables that the source no longer has.
  // Throws if something is left, and Cancelled once `stop` is set.
  virtual void drop(const SinkContext& /*context*/) {}
  // What drop() releases, such as "its replication origin", for `--dry-run` and for when it fails.
  [[nodiscard]] virtual std::string reservations() const { return {}; }
  // The log that the change feed reads. Null if this sink keeps none.
  [[nodiscard]] virtual const DurableLog* log() const { return nullptr; }

  // Only if it follows DDL, and outside the life cycle, once its rows are the source's for good:
  // makes the destination fit for an application that can do without the `excluded` tables.
  [[nodiscard]] virtual CutoverReport cut_over(
      const SinkContext& /*context*/, const std::vector<TablePattern>& /*excluded*/) const {
    return {};
  }
  // A reader of the rows that the sink holds of the table. Null if it holds no rows by key. Outside
  // the life cycle: may be called from any thread, at any time.
  [[nodiscard]] virtual std::unique_ptr<TableCopy> read_back(const SinkContext& /*context*/,
                                                             const SinkTable& /*table*/) const {
    return nullptr;
  }
};

}  // namespace tidemark
