#pragma once

#include <memory>

#include "core/settings.h"
#include "sinks/redis/cache_copy.h"
#include "sinks/redis/transactions.h"

namespace tidemark::redis {

// Turns events into commands, in one of the sink's modes. Its life cycle is the sink's.
class Writer {
 public:
  Writer() = default;
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  virtual ~Writer() = default;

  // Tells two sinks on one server apart.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual SinkCapabilities capabilities() const = 0;
  // Prepares for the context's tables, and fills in their variants and the unheld ones in `status`.
  // Does no I/O.
  virtual void open(const SinkContext& context, const std::string& progress_key,
                    SinkStatus& status) = 0;
  // These three need open(). What the user needs for this mode, beyond the progress hash.
  virtual void add_rights(Login& login) const = 0;
  // Throws what would stop the first writes. Changes nothing.
  virtual void inspect(Connection& redis) const = 0;
  // Adds to `status` what the server's keys say.
  virtual void claim(Transactions& redis, SinkStatus& status) = 0;
  // After claim(): throws what the Truncate that begins a load would. Removes nothing.
  virtual void require_replaceable(Transactions& /*redis*/, TableId /*table*/) {}
  virtual void start(const SinkSession& session, Transactions& redis) = 0;
  // The events that write() is about to be given.
  virtual void expect(std::span<const Event> /*events*/) {}
  virtual void write(const Event& event) = 0;
  virtual std::optional<Instant> heartbeat() { return std::nullopt; }
  // See Sink::settle().
  virtual void settle() {}
  // Whether it has claims for release() to give up. That needs no open().
  [[nodiscard]] virtual bool claims_keys() const { return false; }
  virtual void release(Connection& /*redis*/, const SinkContext& /*context*/,
                       const std::string& /*progress_key*/) const {}
  // How the table's rows are kept, for reading them back. Nothing unless this mode keeps rows.
  [[nodiscard]] virtual std::optional<CacheForm> form_of(const SinkContext& /*context*/,
                                                         const std::string& /*progress_key*/,
                                                         const SinkTable& /*table*/) const {
    return std::nullopt;
  }
};

std::unique_ptr<Writer> make_cache_writer(const Setting& section, bool only_invalidates);
std::unique_ptr<Writer> make_stream_writer(const Setting& section);

}  // namespace tidemark::redis
