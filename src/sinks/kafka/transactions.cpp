#include "sinks/kafka/transactions.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/numbers.h"

namespace tidemark::kafka {
namespace {

using namespace std::chrono_literals;

Duration timeout_of(const Client& producer) {
  return 1ms * parse_integer<int>(producer.property("transaction.timeout.ms")).value_or(0);
}

// False after a retriable error, when the same call must be repeated. Throws for any other.
bool has_succeeded(Producer& producer, const Error& error, std::string_view job) {
  if (!error) return true;
  producer.poll();
  if (rd_kafka_error_is_retriable(error.get()) != 0) return false;
  throw_error(rd_kafka_error_code(error.get()),
              fmt::format("cannot {}: {}", job, rd_kafka_error_string(error.get())));
}

// A broker judges the principal first, then the timeout, and only then fences. So asking for a
// timeout above its limit tries the right to the id, and changes nothing.
void try_transactional_id(Settings settings, const Producer::Setup& setup) {
  constexpr std::string_view kJob = "start transactions";
  settings.properties["transaction.timeout.ms"] = std::to_string(INT32_MAX);
  // The library's comparison of the two would overflow.
  settings.properties.erase("socket.timeout.ms");
  Producer producer{settings, setup};
  producer.client().keep_trying(kJob, Client::kPatience, [&](int timeout_ms) {
    const Error error{rd_kafka_init_transactions(producer.client().get(), timeout_ms)};
    return rd_kafka_error_code(error.get()) == RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT ||
           has_succeeded(producer, error, kJob);
  });
}

}  // namespace

Transactions::Transactions(const Settings& settings, Producer& producer, const std::string& id,
                           const std::stop_token& stop)
    : producer_{producer},
      id_{id},
      timeout_{timeout_of(producer.client())},
      topic_{settings, producer, id} {
  call("start transactions", rd_kafka_init_transactions);
  begin();
  topic_.write_probe();
  finish();
  found_ = topic_.read_before(producer_.last_offset(), stop);
  current_ = found_.value_or(StoredPosition{});
}

std::optional<StoredPosition> Transactions::check(const Settings& settings, Client& producer,
                                                  const Producer::Setup& setup,
                                                  bool may_be_running) {
  const std::string& id = setup.transactional_id;
  auto found = PositionTopic::check(settings, producer, id, setup.stop);
  const auto broker = Admin{producer}.broker_config(producer.topic(PositionTopic::name_for(id)));
  const auto longest = broker ? broker->number("transaction.max.timeout.ms") : std::nullopt;
  if (longest && timeout_of(producer) > *longest * 1ms) {
    throw StopError{
        "transaction.timeout.ms is above the brokers' transaction.max.timeout.ms",
        fmt::format("set transaction.timeout.ms={} in the sink's properties", *longest)};
  }
  // A broker without a limit would grant the request, and so fence a running pipeline.
  if (longest ? *longest < INT32_MAX : !may_be_running) try_transactional_id(settings, setup);
  return found;
}

// Until it ends, an open transaction holds up every read_committed consumer of its partitions.
Transactions::~Transactions() {
  constexpr int kTimeoutMs = 1000;
  if (is_open())
    const Error ignored{rd_kafka_abort_transaction(producer_.client().get(), kTimeoutMs)};
}

void Transactions::enter_epoch(const Epoch& epoch) {
  if (!current_.enter(epoch)) return;
  begin();
  commit();
}

void Transactions::begin() {
  if (is_open()) return;
  call("begin a transaction",
       [](rd_kafka_t* producer, int) { return rd_kafka_begin_transaction(producer); });
  began_ = Clock::now();
}

void Transactions::commit() {
  if (!is_open()) return;
  const Instant before = Clock::now();
  topic_.write(current_);
  finish();
  const Instant after = Clock::now();
  next_commit_ = after + std::clamp<Duration>(4 * (after - before), 10ms, 100ms);
}

void Transactions::finish() {
  while (producer_.busy()) producer_.flush(100ms);
  call("commit a transaction", rd_kafka_commit_transaction);
  began_.reset();
}

// After a timeout or another retriable error, the same call goes on where it left off.
void Transactions::call(std::string_view job, rd_kafka_error_t* (*function)(rd_kafka_t*, int)) {
  producer_.client().keep_trying(job, Client::kPatience, [&](int timeout_ms) {
    return has_succeeded(producer_, Error{function(producer_.client().get(), timeout_ms)}, job);
  });
}

void Transactions::explain(const Fenced& error) const {
  if (began_ && Clock::now() - *began_ >= timeout_) {
    throw RetryError{fmt::format("a Kafka transaction timed out: {}", error.what())};
  }
  throw StopError{fmt::format("fenced: a newer producer has taken over transactional id {}", id_),
                  "if that is another pipeline, give each its own transactional_id"};
}

}  // namespace tidemark::kafka
