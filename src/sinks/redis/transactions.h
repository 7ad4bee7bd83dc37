#pragma once

#include <map>
#include <string>

#include "sinks/redis/connection.h"
#include "sinks/sink.h"
#include "sinks/stored_position.h"

namespace tidemark::redis {

// Sends commands in MULTI/EXEC blocks that also store our progress, in one hash. A stored format:
// see docs/redis.md.
//
// Connecting writes a new token to that hash, and each block runs under a WATCH that saw our token.
// So a block of an earlier connection cannot run after we have read the position, and none of ours
// runs on a server that was flushed.
class Transactions {
 public:
  struct Setup {
    std::string progress_key;
    std::size_t wait_replicas = 0;
  };

  Transactions(const Address& address, Setup setup, const std::stop_token& stop);

  // `tables` gives each table's name in the hash.
  [[nodiscard]] SinkStatus status(const std::map<TableId, std::string>& tables) const;
  void start(const SinkSession& session);

  // For the next block.
  [[nodiscard]] Commands& commands() { return commands_; }
  void reached(Position position);
  // Keeps a fact in the hash.
  void note(const std::string& field);
  [[nodiscard]] bool has_noted(const std::string& field) const { return found_.contains(field); }
  void loaded(const std::string& table, Position mark);

  // Waits for the block before, and sends this one. The caller can then prepare the next.
  void commit(std::optional<BatchId> completes = std::nullopt);
  // Reports the block in flight if it has ended. Returns when to call again.
  Instant poll();
  // With nothing in flight.
  Connection& settled_connection();

 private:
  bool settle(bool wait);
  void check_results(Reply results);
  void check_token(Reply token) const;

  Connection connection_;
  Setup setup_;
  std::string token_;
  std::map<std::string, std::string, std::less<>> found_;
  StoredPosition progress_;
  bool progress_changed_ = false;
  SinkSession session_;
  Commands commands_;
  // Of the block in flight: the replies still to come before its results, and theirs.
  std::size_t replies_due_ = 0;
  // Commands of the next block, sent without their EXEC.
  std::size_t queued_ = 0;
  std::optional<BatchId> completes_;
  Instant next_check_;
};

}  // namespace tidemark::redis
