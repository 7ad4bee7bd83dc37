#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "core/batch.h"
#include "format/record.h"
#include "sinks/kafka/client.h"
#include "sinks/kafka/first_records.h"
#include "sinks/kafka/topics.h"

namespace tidemark::kafka {

// The broker no longer takes this producer's transactions.
class Fenced : public RetryError {
 public:
  using RetryError::RetryError;
};

// Topics and the times of records that a broker has refused there.
using RefusedTimes = std::set<std::pair<std::string, std::int64_t>>;

// An idempotent producer that knows which batches all in-sync replicas have acknowledged, and that
// never holds more than its share of memory.
class Producer {
 public:
  struct Setup {
    // Empty for a producer without transactions.
    std::string transactional_id;
    std::size_t memory_limit = 0;
    std::stop_token stop;
    Notes notes;
    // Outlives the producer, so that its successor can name the row when it comes again.
    RefusedTimes* refused_times = nullptr;
  };

  // Connects, and fences nobody.
  Producer(const Settings& settings, const Setup& setup);

  [[nodiscard]] Client& client() { return client_; }
  [[nodiscard]] Topics& topics() { return topics_; }

  // Copies the record, and blocks at the memory limit (backpressure). `event` names the row in
  // errors, and may be null.
  void send(const Record& record, const Topic& topic, std::int32_t partition, const Event* event);
  // All that was sent so far belongs to this batch or an earlier one.
  void end_batch(BatchId batch);

  // Takes delivery reports. Throws for any record that failed.
  void poll(Duration timeout = {});
  // Sends what is lingering, and waits for its reports for no longer than `timeout`.
  void flush(Duration timeout);

  // The latest batch that is acknowledged together with all before it. Each is returned only once.
  std::optional<BatchId> take_acknowledged() { return std::exchange(acknowledged_, std::nullopt); }
  [[nodiscard]] bool busy() const { return !parcels_.empty(); }
  [[nodiscard]] std::size_t bytes_held() const { return bytes_held_; }
  [[nodiscard]] std::int64_t last_offset() const { return last_offset_; }
  // Whether a broker has taken any record but a position.
  [[nodiscard]] bool has_delivered() const { return has_delivered_; }

 private:
  // Records that are accounted for together. Reports come in order only within a partition.
  struct Parcel {
    std::size_t unreported = 0;
    std::size_t bytes = 0;
    std::optional<BatchId> ends_batch;
    // Describes the row of a large record, which has the parcel to itself.
    std::string row;
    // The timestamp of a record that is far from now, which also has the parcel to itself.
    std::optional<std::int64_t> time_ms;

    [[nodiscard]] bool is_for_one() const { return !row.empty() || time_ms; }
  };
  struct Failure {
    rd_kafka_resp_err_t code;
    std::string topic;
    Parcel parcel;

    // The record's timestamp, if that may be why the broker refused it.
    [[nodiscard]] std::optional<std::int64_t> suspect_time() const;
    [[nodiscard]] bool explains_more_than(const Failure& other) const;
  };

  [[nodiscard]] std::optional<RowRefused> foreseen_refusal(const Record& record, std::size_t size,
                                                           const Topic& topic,
                                                           const Event* event) const;
  void await_first_record(const Record& record, const Topic& topic, std::int32_t partition);
  void make_room(std::size_t size);
  Parcel& parcel_for(const Record& record, std::size_t size, const Event* event);
  void on_report(const rd_kafka_message_t& message);
  void throw_if_fatal() const;
  [[noreturn]] void throw_failure(const Failure& failure) const;

  std::size_t memory_limit_;
  std::deque<Parcel> parcels_;
  std::size_t bytes_held_ = 0;
  std::optional<BatchId> acknowledged_;
  std::optional<Failure> failure_;
  FirstRecords first_records_;
  std::int64_t last_offset_ = 0;
  bool has_delivered_ = false;
  bool compresses_;
  std::string transactional_id_;
  RefusedTimes& refused_times_;
  Client client_;
  Topics topics_;
};

}  // namespace tidemark::kafka
