// Decides what goes to Feldera together, so that its views see each source transaction whole.
//
// One array lands in one step, so source transactions that each touch one table and end in this
// delivery need nothing more. Anything that takes several requests goes inside a Feldera
// transaction, which is committed only where a source transaction ends. A replay takes rows back in
// time, so all of it goes into one transaction, with whatever a dead process left in there.
//
// A transaction that cannot be completed like that is undone: see undo.h.
//
// Emptying a table means deleting its keys. Inside a transaction a query sees the table as it was
// before, so the keys touched since are deleted too. It does no harm if those of a dead process are
// not on record: the replay repeats every change to them.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "sinks/feldera/emptier.h"
#include "sinks/feldera/table_encoder.h"
#include "sinks/feldera/touched_keys.h"
#include "sinks/feldera/uplink.h"

namespace tidemark::feldera {

struct FeedOptions {
  bool transactions = true;
  bool nonfinite_as_null = false;
  Duration timeout{};
  std::filesystem::path scratch_dir;
  std::filesystem::path touched_keys_file;
  bool has_standbys = false;
  bool after_abandoned_request = false;
};

class Feed {
 public:
  // `targets` gives, by table id, the one among `inputs` that each source table feeds.
  Feed(Api& api, const std::vector<InputTable>& inputs,
       const std::map<TableId, const InputTable*>& targets, Ownership& ownership,
       FeedOptions options, const SinkSession& session);

  // Notes which columns are fed, and takes up whatever an earlier session left in Feldera. Call
  // once, first.
  void recover();
  void write(const Delivery& delivery);
  std::optional<Instant> advance();
  [[nodiscard]] bool may_be_in_transaction() const { return uplink_.may_be_in_transaction(); }

 private:
  struct Lane {
    const InputTable* target = nullptr;
    std::optional<TableEncoder> encoder;
    // Unsent events, each followed by a comma, after the opening bracket.
    Buffer events;
    // The offset in touched_ from which this table's keys have not been deleted by a TRUNCATE.
    std::uint64_t touched_from = 0;
    // Whether the open transaction has dealt with the rows that a query sees, and deleted any.
    bool emptied_in_transaction = false;
    bool needs_count = false;
    std::uint64_t inserted_since_emptied = 0;
  };

  void write_load(const Delivery& delivery);
  void write_stream(const Delivery& delivery);
  void add(const Event& event);
  const TableEncoder& encoder_for(Lane& lane, const Table& shape) const;
  void start_request(Lane& lane);
  void send(Lane& lane);
  void send_all();
  void begin_if_atomic();
  void commit();
  void undo();
  void record_keys();
  void truncate(const Table& shape);

  Api& api_;
  const std::vector<InputTable>& inputs_;
  Ownership& ownership_;
  FeedOptions options_;
  std::string epoch_;
  SourceRows& source_;
  Receipts& receipts_;
  Rejects& rejects_;
  std::function<void()> on_progress_;
  Uplink uplink_;
  Emptier emptier_;
  std::map<TableId, Lane> lanes_;
  // The buffer that was sent last. With many tables, keeping each one's would add up.
  Buffer spare_;
  std::size_t unsent_bytes_ = 0;
  // Events are being added that must become visible together with those that follow.
  bool streaming_atomically_ = false;
  bool replaying_;
  bool has_streamed_ = false;
  bool inside_source_transaction_ = false;
  BatchId last_batch_ = 0;
  Instant next_watch_;

  TouchedKeys touched_;
  // Lines for touched_. They are made before it is known whether a transaction will be needed.
  Buffer unrecorded_keys_;
};

}  // namespace tidemark::feldera
