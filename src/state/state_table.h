#pragma once

#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

#include "config/config.h"
#include "pgwire/connection.h"
#include "state/state_store.h"

namespace tidemark {

// A pipeline's state as rows of a PostgreSQL table, and the lease that lets one instance at a time
// use it and write to the sinks. A stored format: see docs/reference/high-availability.md.
//
// The lease is an advisory lock, on the very connection that writes the state. So an instance that
// has lost the lock cannot write state, and cannot move the slot, since every position is recorded
// before it is offered.
//
// Sinks need more. The server ends a connection that has been idle for 4 s, which frees the lock of
// a frozen holder. An instance acts only within 2.5 s of sending a query that succeeded. And since
// the lock can also go at any moment, with its connection, a successor waits 3.5 s before acting,
// unless the last holder said that it had finished. The holder's clock runs on while its machine is
// suspended, as the server's does.
class StateTable {
 public:
  using Item = Items::Item;

  explicit StateTable(const Config& config);
  StateTable(const StateTable&) = delete;
  StateTable& operator=(const StateTable&) = delete;
  ~StateTable();

  // False if another instance keeps the lock. Do not call while holding the lease.
  bool try_to_claim(const std::stop_token& stop);
  // How we came by the lease, over all attempts since this was last asked.
  Claim take_claim() { return std::exchange(claim_, Claim::Renewed); }
  // Asks the server only if the last answer is too old. From any thread, as are the next three.
  bool holds_lease();

  // These throw RetryError without the lease.
  std::optional<Item> read(const std::string& item);
  void write(const std::string& item, const std::string& text);
  // Removes the item, or with no `item`, all of the pipeline's.
  void remove(const std::optional<std::string>& item);

  // Reads an item without needing the lease.
  static std::optional<Item> peek(const Config& config, postgres::Connection& sql,
                                  const std::string& item);
  // Throws unless this connection could keep the state. Changes nothing.
  static void check(const Config& config, postgres::Connection& sql);

 private:
  void prepare(postgres::Connection& sql) const;
  // The caller of these two must hold mutex_.
  postgres::Result ask(const std::string& statement,
                       const std::vector<std::string>& parameters = {});
  void lose(std::string_view why);

  void wait_for_standbys();
  void keep_alive(const std::stop_token& stop);

  const Config& config_;
  const StateTableConfig& place_;
  std::string instance_;
  Claim claim_ = Claim::Renewed;

  std::mutex mutex_;
  // The connection that holds the advisory lock. Null without the lock.
  std::unique_ptr<postgres::Connection> sql_;
  // When the lease expires, as time since the machine booted. Zero without the lease.
  std::atomic<Duration> good_until_{};
  std::jthread heartbeat_;
};

}  // namespace tidemark
