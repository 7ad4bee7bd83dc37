// Decides what goes to Feldera together, so that its views see each source transaction whole.
//
// One array lands in one step, so source transactions that each touch one table and end in this
// delivery need nothing more. Anything that takes several requests goes inside a Feldera
// transaction, which is committed only where a source transaction ends. A replay takes rows back in
// time, so all of it goes into one transaction, with whatever a dead process left in there.
//
// Emptying a table means deleting its keys. Inside a transaction a query sees the table as it was
// before, so the keys inserted since are kept on disk and deleted too. Keys that a dead process put
// into the transaction need no such record: the replay repeats every change to them.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "os/record_file.h"
#include "sinks/feldera/table_encoder.h"
#include "sinks/feldera/uplink.h"

namespace tidemark::feldera {

struct FeedOptions {
  bool transactions = true;
  bool nonfinite_as_null = false;
  Duration timeout{};
  std::filesystem::path scratch_dir;
  bool after_abandoned_request = false;
};

class Feed {
 public:
  // `targets` gives, by table id, the Feldera table that each source table feeds.
  Feed(Api& api, const std::map<TableId, const InputTable*>& targets, FeedOptions options,
       const SinkSession& session);

  void write(const Delivery& delivery);
  std::optional<Instant> advance();
  [[nodiscard]] bool in_transaction() const { return uplink_.in_transaction(); }

 private:
  struct Lane {
    const InputTable* target = nullptr;
    std::optional<TableEncoder> encoder;
    // Unsent events, each followed by a comma, after the opening bracket.
    Buffer events;
    // Where its rows' records in inserted_ start, and whether what a query sees is deleted already.
    std::uint64_t inserted_from = 0;
    bool emptied_in_transaction = false;
    std::uint64_t inserted_since_emptied = 0;
  };

  void write_load(const Delivery& delivery);
  void write_stream(const Delivery& delivery);
  void add(const Event& event);
  void add_encoded(Lane& lane, std::string_view event);
  const TableEncoder& encoder_for(Lane& lane, const Table& shape) const;
  void start_request(Lane& lane);
  void send(Lane& lane);
  void send_all();
  void begin_if_atomic();
  void commit();

  void truncate(TableId id);
  // False if there were none.
  bool delete_visible_rows(Lane& lane);
  void check_emptied(const Lane& lane);
  void note_inserted(TableId id, const TableEncoder& encoder, Row row);

  Api& api_;
  FeedOptions options_;
  SourceRows& source_;
  Receipts& receipts_;
  Uplink uplink_;
  std::map<TableId, Lane> lanes_;
  // The buffer that was sent last. With many tables, keeping each one's would add up.
  Buffer spare_;
  std::size_t unsent_bytes_ = 0;
  // Events are being added that must become visible together with those that follow.
  bool streaming_atomically_ = false;
  bool replaying_;
  bool inside_source_transaction_ = false;
  BatchId last_batch_ = 0;

  // For each row inserted in the open transaction, its table and the event that deletes it.
  RecordFile inserted_;
  Buffer record_;
};

}  // namespace tidemark::feldera
