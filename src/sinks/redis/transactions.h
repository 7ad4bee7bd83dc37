// Sends commands in MULTI/EXEC blocks that also store our progress, in one hash. A stored format:
// see docs/reference/redis.md.
//
// Connecting writes a new token to that hash and touches a fence key, and each block runs under a
// WATCH of both. So a block of an earlier connection cannot run after we have read the position,
// and none of ours runs on a server that was flushed.
//
// A cache may evict the hash like any key, and a WATCH of it would then fail block after block. So
// there we watch only the fence, which never exists and cannot be evicted. While one connection
// lasts, the server has run every block and eviction has only removed keys, so nothing is stale and
// the hash is written again from memory. A hash that is missing at connecting proves nothing of the
// kind, since the server may have gone back in time, and the tables are loaded again.
#pragma once

#include <map>
#include <string>

#include "sinks/redis/eviction.h"
#include "sinks/redis/sentinels.h"
#include "sinks/sink.h"
#include "sinks/stored_position.h"

namespace tidemark::redis {

inline constexpr std::string_view kProgressPrefix = "tidemark:progress:";

// For a server that does not say whether it evicts. It outlives connections.
struct LossHistory {
  bool has_lost_progress = false;
  bool evicts = false;
};

class Transactions {
 public:
  using Fields = std::map<std::string, std::string, std::less<>>;

  struct Setup {
    std::string progress_key;
    // Unless it is given, a log waits for every replica that sentinels could promote.
    std::optional<std::size_t> wait_replicas;
    bool keeps_log = false;
    LossHistory* history = nullptr;
    // The hash is read and then changed only in memory, so nobody is fenced. Not for start().
    bool is_trial = false;
  };

  // `inspect` may refuse the server, before anything on it is changed.
  Transactions(const Address& address, Setup setup, const std::stop_token& stop,
               const std::function<void(Connection&)>& inspect);

  static std::string fence_key(const std::string& progress_key);
  static Fields read_fields(Reply hash);
  // Throws StopError.
  static StoredPosition read_position(std::string_view text, const std::string& progress_key);

  // `tables` gives each table's name in the hash.
  [[nodiscard]] SinkStatus status(const std::map<TableId, std::string>& tables) const;
  void start(const SinkSession& session);

  // The hash, as it will be after the next block.
  [[nodiscard]] const Fields& fields() const { return fields_; }
  // Whether the progress hash was missing when we connected.
  [[nodiscard]] bool is_new() const { return is_new_; }
  [[nodiscard]] const Eviction& eviction() const { return eviction_; }
  // Before start(): stores the fields that have been set.
  void store_now();
  // Before start(): changes the incarnation, so that the tables are loaded again.
  void declare_loss();

  // For the next block.
  [[nodiscard]] Commands& commands() { return commands_; }
  [[nodiscard]] bool is_full() const { return commands_.bytes().size() >= block_bytes_; }
  void reached(Position position);
  void set(const std::string& field, const std::string& value);
  void loaded(const std::string& table, Position mark);
  void set_loading(bool loading) { is_loading_ = loading; }

  // Waits for the block before, and sends this one. The caller can then prepare the next.
  void commit(std::optional<BatchId> completes = std::nullopt);
  // Reports the block in flight if it has ended. Returns when to call again.
  Instant poll();
  // Waits for the block in flight, so that the connection is free for other commands.
  Connection& idle_connection();

 private:
  void take_over();
  void imagine_taking_over();
  void tolerate_eviction();
  void add_watch(Commands& commands) const;
  void add_fields(Commands& commands, const Fields& fields) const;
  bool settle(bool wait);
  void check_results(Reply results);
  void discard_queued();
  bool read_watch();
  void store(const Fields& fields);
  void restore_evicted_progress(bool during_load);
  bool was_evicted(const Eviction& now, bool during_load);
  void wait_for_replicas();
  void look_at_server();
  void guard_streams(const Eviction& now);
  [[nodiscard]] std::size_t replicas_wanted() const;

  Sentinels sentinels_;
  Connection connection_;
  Setup setup_;
  std::string fence_key_;
  std::string token_;
  bool is_new_ = false;
  bool is_loading_ = false;

  // As of a moment before the hash was last seen.
  Eviction eviction_;
  bool tolerates_eviction_ = false;
  std::size_t block_bytes_;

  Fields fields_;
  // The hash as the last block that ran left it, then the changes in the block in flight, and those
  // for the next block.
  Fields held_;
  Fields in_flight_;
  Fields unsent_;
  StoredPosition progress_;
  bool progress_changed_ = false;

  SinkSession session_;
  Commands commands_;
  // Of the block in flight: the replies still to come before its results, and theirs.
  std::size_t replies_due_ = 0;
  // Commands of the next block, sent without their EXEC.
  std::size_t queued_ = 0;
  std::optional<BatchId> completes_;
  Instant next_look_;
};

}  // namespace tidemark::redis
