#pragma once

#include "sinks/kafka/position_topic.h"

namespace tidemark::kafka {

// Kafka transactions, each of which commits our position together with its records.
//
// So whatever happens to us or to a commit's answer, the last committed position says exactly which
// records a read_committed consumer sees. On any error the producer is thrown away. Its successor
// has the same id, which makes the broker settle the open transaction and refuse the old producer
// from then on; only after that is the position read.
class Transactions {
 public:
  // Fences any older producer, and reads the position.
  Transactions(const Settings& settings, Producer& producer, const std::string& id,
               const std::stop_token& stop);
  // What the constructor would find or throw, as far as can be told without fencing or writing.
  static std::optional<StoredPosition> check(const Settings& settings, Client& producer,
                                             const Producer::Setup& setup, bool may_be_running);
  Transactions(const Transactions&) = delete;
  Transactions& operator=(const Transactions&) = delete;
  ~Transactions();

  [[nodiscard]] const std::optional<StoredPosition>& found() const { return found_; }
  // In a new epoch, the position held so far no longer counts.
  void enter_epoch(const Epoch& epoch);

  // Does nothing if a transaction is already open.
  void begin();
  void reached(Position position) { current_.position = position; }
  // Commits the records together with the position. Does nothing if no transaction is open.
  void commit();

  [[nodiscard]] bool is_open() const { return began_.has_value(); }
  // When to commit next: at once after a quiet spell, and under load so that committing takes about
  // a fifth of the time.
  [[nodiscard]] Instant commit_wanted_at() const { return next_commit_; }
  // The open one must end by then, even inside a source transaction, to stay within the timeout.
  [[nodiscard]] Instant commit_needed_at() const {
    return began_ ? *began_ + timeout_ / 2 : Instant::max();
  }

  // The broker says the same of a transaction that it timed out as of a rival producer.
  [[noreturn]] void explain(const Fenced& error) const;

 private:
  void call(std::string_view job, rd_kafka_error_t* (*function)(rd_kafka_t*, int));
  void finish();

  Producer& producer_;
  std::string id_;
  Duration timeout_;
  PositionTopic topic_;
  std::optional<StoredPosition> found_;
  StoredPosition current_;
  std::optional<Instant> began_;
  Instant next_commit_;
};

}  // namespace tidemark::kafka
