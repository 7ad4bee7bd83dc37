#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "core/batch.h"
#include "format/record.h"
#include "sinks/kafka/client.h"
#include "sinks/kafka/topics.h"

namespace tidemark::kafka {

// The broker no longer takes this producer's transactions.
class Fenced : public RetryError {
 public:
  using RetryError::RetryError;
};

// An idempotent producer that knows which batches all in-sync replicas have acknowledged, and that
// never holds more than its share of memory.
class Producer {
 public:
  struct Setup {
    // Empty for none.
    std::string transactional_id;
    std::size_t memory_limit = 0;
    std::stop_token stop;
  };

  Producer(const Settings& settings, const Setup& setup);

  [[nodiscard]] Client& client() { return client_; }
  [[nodiscard]] Topics& topics() { return topics_; }

  // Copies the record, and waits if memory is short. `event` is for errors, and may be null.
  void send(const Record& record, const Topic& topic, std::int32_t partition, const Event* event);
  // All that was sent so far belongs to this batch or an earlier one.
  void end_batch(BatchId batch);

  // Takes delivery reports. Throws for any record that failed.
  void poll(Duration timeout = {});
  // Sends what is lingering, and waits for its reports for no longer than `timeout`.
  void flush(Duration timeout);

  // The latest batch that is acknowledged with all before it, once each.
  std::optional<BatchId> take_acknowledged() { return std::exchange(acknowledged_, std::nullopt); }
  [[nodiscard]] bool busy() const { return !parcels_.empty(); }
  [[nodiscard]] std::size_t bytes_held() const { return bytes_held_; }
  [[nodiscard]] std::int64_t last_offset() const { return last_offset_; }

 private:
  // Records that are accounted for together. Reports come in order only within a partition.
  struct Parcel {
    std::size_t unreported = 0;
    std::size_t bytes = 0;
    std::optional<BatchId> ends_batch;
    // Set for a large record, which has the parcel to itself.
    std::string row;
  };
  struct Failure {
    rd_kafka_resp_err_t code;
    std::string topic;
    Parcel parcel;
  };

  void make_room(std::size_t size);
  Parcel& parcel_for(std::size_t size, const Event* event);
  void on_report(const rd_kafka_message_t& message);
  void throw_if_fatal() const;
  [[noreturn]] void throw_failure(const Failure& failure) const;

  std::size_t memory_limit_;
  std::deque<Parcel> parcels_;
  std::size_t bytes_held_ = 0;
  std::optional<BatchId> acknowledged_;
  std::optional<Failure> failure_;
  std::int64_t last_offset_ = 0;
  bool compresses_;
  Client client_;
  Topics topics_{client_};
};

}  // namespace tidemark::kafka
