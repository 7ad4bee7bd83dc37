#include "sinks/kafka/client.h"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "core/units.h"
#include "os/log.h"

namespace tidemark::kafka {
namespace {

using namespace std::chrono_literals;
using Conf = Owned<rd_kafka_conf_t, rd_kafka_conf_destroy>;
using ErrorText = std::array<char, 512>;

constexpr Duration kPatience = 30s;

bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace

std::optional<std::string> property_problem(const std::string& name, const std::string& value) {
  const Conf conf{rd_kafka_conf_new()};
  ErrorText ignored{};
  const auto result =
      rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), ignored.data(), ignored.size());
  if (result == RD_KAFKA_CONF_OK) return std::nullopt;
  return fmt::format(
      "{} librdkafka {}",
      result == RD_KAFKA_CONF_UNKNOWN ? "is not a property of" : "has a value that is refused by",
      rd_kafka_version_str());
}

void throw_error(rd_kafka_resp_err_t code, const std::string& cause) {
  switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
      throw StopError{cause, "grant this principal the ACLs that docs/kafka.md lists"};
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
      throw StopError{cause, "lower transaction.timeout.ms in the sink's properties"};
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
      throw StopError{cause,
                      "check the topic's cleanup.policy and timestamp limits; a compacted topic "
                      "takes no record without a key"};
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
      throw RowRefused{cause,
                       "change the topic's template; to Kafka, . and _ in names are the same"};
    case RD_KAFKA_RESP_ERR_INVALID_PARTITIONS:
    case RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR:
    case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
      throw StopError{cause, "correct the sink's topic or topics, or create the topic yourself"};
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
      throw StopError{cause, "use Kafka 2.4 or later, and properties that it supports"};
    default: throw RetryError{cause};
  }
}

Client::Client(const Settings& settings, Properties defaults, std::stop_token stop,
               OnReport on_report)
    : brokers_{settings.brokers}, stop_{std::move(stop)}, on_report_{std::move(on_report)} {
  defaults.insert({{"bootstrap.servers", brokers_},
                   {"client.id", "tidemark"},
                   {"socket.keepalive.enable", "true"},
                   {"socket.nagle.disable", "true"},
                   {"reconnect.backoff.max.ms", "1000"}});
  Conf conf{rd_kafka_conf_new()};
  ErrorText error{};
  // The user's come second, because several properties have two names.
  for (const Properties* const properties : {&std::as_const(defaults), &settings.properties}) {
    for (const auto& [name, value] : *properties) {
      ensure(rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), error.data(),
                               error.size()) == RD_KAFKA_CONF_OK,
             "properties have been checked");
    }
  }
  rd_kafka_conf_set_opaque(conf.get(), this);
  rd_kafka_conf_set_log_cb(conf.get(),
                           [](const rd_kafka_t*, int, const char* facility, const char* text) {
                             log::debug("librdkafka: {}: {}", facility, text);
                           });
  rd_kafka_conf_set_error_cb(conf.get(), [](rd_kafka_t*, int code, const char* reason, void* self) {
    static_cast<Client*>(self)->on_error(static_cast<rd_kafka_resp_err_t>(code), reason);
  });
  if (on_report_) {
    rd_kafka_conf_set_dr_msg_cb(conf.get(),
                                [](rd_kafka_t*, const rd_kafka_message_t* message, void* self) {
                                  static_cast<Client*>(self)->on_report_(*message);
                                });
  }
  handle_.reset(rd_kafka_new(on_report_ ? RD_KAFKA_PRODUCER : RD_KAFKA_CONSUMER, conf.get(),
                             error.data(), error.size()));
  if (!handle_) {
    throw UsageError{fmt::format("librdkafka refuses its settings: {}", error.data()),
                     "correct the sink's properties"};
  }
  std::ignore = conf.release();
}

Client::~Client() {
  if (!on_report_) return;
  rd_kafka_purge(
      get(), RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT | RD_KAFKA_PURGE_F_NON_BLOCKING);
}

std::string Client::property(const char* name) const {
  ErrorText value{};
  std::size_t size = value.size();
  rd_kafka_conf_get(rd_kafka_conf(get()), name, value.data(), &size);
  return value.data();
}

TopicHandle Client::topic(const std::string& name) const {
  TopicHandle topic{rd_kafka_topic_new(get(), name.c_str(), nullptr)};
  if (!topic) {
    throw UsageError{fmt::format("librdkafka refuses its settings for topic {}: {}", name,
                                 rd_kafka_err2str(rd_kafka_last_error())),
                     "correct the sink's properties"};
  }
  return topic;
}

void Client::poll(Duration timeout) {
  rd_kafka_poll(get(), static_cast<int>(timeout / 1ms));
  if (refusal_) throw StopError{*refusal_};
  if (stop_.stop_requested()) throw Cancelled{};
}

void Client::keep_trying(std::string_view job, const std::function<bool(int)>& attempt) {
  const Instant deadline = Clock::now() + kPatience;
  // Short at first, to notice a refusal soon; then long enough for a slow link.
  for (int timeout_ms = 250; !attempt(timeout_ms); timeout_ms = std::min(2 * timeout_ms, 2000)) {
    poll(10ms);
    if (Clock::now() < deadline) continue;
    throw RetryError{fmt::format("could not {} at {} within {}{}{}", job, brokers_,
                                 duration_text(kPatience), last_trouble_.empty() ? "" : ": ",
                                 last_trouble_)};
  }
}

// The same codes are given for a connection that merely broke during its handshake.
void Client::on_error(rd_kafka_resp_err_t code, std::string_view reason) {
  if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION &&
      (mentions(reason, "Authentication failed") ||
       mentions(reason, "Unsupported SASL mechanism"))) {
    refusal_.emplace(
        reason, "correct sasl.mechanism, sasl.username and sasl.password in the sink's properties");
  } else if (code == RD_KAFKA_RESP_ERR__SSL && mentions(reason, "certificate verify failed")) {
    refusal_.emplace(reason,
                     "set ssl.ca.location in the sink's properties, and use the name in the "
                     "broker's certificate");
  } else if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
    last_trouble_ = reason;
    if (const Instant now = Clock::now(); now >= next_warning_) {
      log::warning("Kafka: {}", reason);
      next_warning_ = now + 10s;
    }
  }
}

}  // namespace tidemark::kafka
