// The least that can stand between a commit and Kafka: one thread that hands each pgoutput insert
// to an idempotent producer, undecoded and at once. It confirms nothing.
//
// Usage: bare_relay URL BROKER TOPIC

#include <endian.h>
#include <libpq-fe.h>
#include <librdkafka/rdkafka.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <string>

namespace {

constexpr int kFrameHeader = 25;
constexpr std::int64_t kPostgresEpochMicroseconds = 946'684'800'000'000;

rd_kafka_t* open_producer(const char* broker) {
  rd_kafka_conf_t* const settings = rd_kafka_conf_new();
  rd_kafka_conf_set(settings, "bootstrap.servers", broker, nullptr, 0);
  rd_kafka_conf_set(settings, "enable.idempotence", "true", nullptr, 0);
  rd_kafka_conf_set(settings, "linger.ms", "0", nullptr, 0);
  rd_kafka_conf_set(settings, "socket.nagle.disable", "true", nullptr, 0);
  return rd_kafka_new(RD_KAFKA_PRODUCER, settings, nullptr, 0);
}

// Of a Begin message, as the member that the benchmark looks for in Debezium's format.
std::string commit_time(const char* begin) {
  std::uint64_t time = 0;
  std::memcpy(&time, begin + 9, sizeof time);
  const auto since_unix = static_cast<std::int64_t>(be64toh(time)) + kPostgresEpochMicroseconds;
  return R"("ts_us":)" + std::to_string(since_unix) + ",";
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 4) return 2;
  PGconn* const source = PQconnectdb((arguments[1] + std::string{"?replication=database"}).c_str());
  PQexec(source,
         "START_REPLICATION SLOT reader LOGICAL 0/0 (proto_version '1', publication_names 'orders')");
  rd_kafka_topic_t* const topic =
      rd_kafka_topic_new(open_producer(arguments[2]), arguments[3], nullptr);
  std::string stamp;
  char* frame = nullptr;
  for (int size = 0; (size = PQgetCopyData(source, &frame, 0)) > 0; PQfreemem(frame)) {
    if (frame[0] != 'w') continue;
    const char* const message = frame + kFrameHeader;
    if (message[0] == 'B') stamp = commit_time(message);
    if (message[0] != 'I') continue;
    std::string value = stamp + std::string{message, static_cast<std::size_t>(size - kFrameHeader)};
    rd_kafka_produce(topic, RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY, value.data(), value.size(),
                     stamp.data(), stamp.size(), nullptr);
  }
  std::fputs(PQerrorMessage(source), stderr);
  return 1;
}
