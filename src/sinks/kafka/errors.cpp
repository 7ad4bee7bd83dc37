#include "sinks/kafka/errors.h"

#include <fmt/core.h>

namespace tidemark::kafka {

MayPass denied(std::string_view cause, std::string_view grant) {
  return {cause, fmt::format("grant this principal {}", grant)};
}

void throw_error(rd_kafka_resp_err_t code, const std::string& cause, std::string_view grant) {
  switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED: throw denied(cause, grant);
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
      throw denied(cause,
                   "Write on the sink's topics (before Kafka 2.8, also IdempotentWrite on "
                   "the cluster)");
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
      throw StopError{cause,
                      "lower transaction.timeout.ms in the sink's properties to the brokers' "
                      "transaction.max.timeout.ms"};
    // A topic that has just been made compacted gives this, and a new session names the row.
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
      throw MayPass{cause,
                    "check the topic's cleanup.policy and any validation that the brokers do; a "
                    "compacted topic takes no record without a key"};
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
      throw MayPass{cause,
                    "set the clocks of this machine and the brokers, or raise the topic's "
                    "message.timestamp.before.max.ms and message.timestamp.after.max.ms"};
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
      throw RowRefused{cause,
                       "change the topic's template; to Kafka, . and _ in names are the same"};
    case RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR:
      throw MayPass{cause, "start the missing brokers, or lower topics.replication in the sink"};
    case RD_KAFKA_RESP_ERR_INVALID_PARTITIONS:
    case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
      throw StopError{cause, "correct the sink's topic or topics, or create the topic yourself"};
    // The library also says this of a broker that went away while telling its versions.
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
      throw MayPass{cause, "use Kafka 2.4 or later, and properties that it supports"};
    default: throw RetryError{cause};
  }
}

}  // namespace tidemark::kafka
