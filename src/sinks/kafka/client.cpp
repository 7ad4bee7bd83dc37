#include "sinks/kafka/client.h"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "core/units.h"
#include "os/log.h"
#include "sinks/kafka/login.h"

namespace tidemark::kafka {
namespace {

using namespace std::chrono_literals;
using Conf = Owned<rd_kafka_conf_t, rd_kafka_conf_destroy>;
using ErrorText = std::array<char, 512>;

}  // namespace

std::optional<StopError> property_problem(const std::string& name, const std::string& value) {
  const Conf conf{rd_kafka_conf_new()};
  ErrorText error{};
  const auto result =
      rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), error.data(), error.size());
  if (result == RD_KAFKA_CONF_OK) return std::nullopt;
  if (name.starts_with("sasl.oauthbearer.") &&
      std::string_view{error.data()}.find("not supported in this build") !=
          std::string_view::npos) {
    return StopError{
        fmt::format("needs OIDC, which this build's librdkafka {} lacks", rd_kafka_version_str()),
        kNewerLibraryFix};
  }
  return StopError{fmt::format("{} librdkafka {}",
                               result == RD_KAFKA_CONF_UNKNOWN ? "is not a property of"
                                                               : "has a value that is refused by",
                               rd_kafka_version_str()),
                   "see librdkafka's CONFIGURATION.md, whose names differ from Java's"};
}

Client::Client(const Settings& settings, Properties defaults, std::stop_token stop,
               OnReport on_report)
    : settings_{settings}, stop_{std::move(stop)}, on_report_{std::move(on_report)} {
  defaults.insert({{"bootstrap.servers", settings.brokers},
                   {"allow.auto.create.topics", "false"},
                   {"client.id", "tidemark"},
                   {"socket.keepalive.enable", "true"},
                   {"socket.nagle.disable", "true"},
                   {"reconnect.backoff.max.ms", "1000"}});
#if RD_KAFKA_VERSION >= 0x02050000
  // With metrics push on, closing a client often waits a second for a missed wake-up.
  defaults.emplace("enable.metrics.push", "false");
#endif
  if (const auto property = password_property(settings.properties);
      property && settings.password_command.is_set()) {
    defaults[std::string{*property}] = password_ = settings.password_command.run(stop_);
  }
  Conf conf{rd_kafka_conf_new()};
  ErrorText error{};
  // The user's properties are set last so that they win, even under a property's other name.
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
  if (refusal_ && !renew_password()) throw LoginRefused{*refusal_};
  if (stop_.stop_requested()) throw Cancelled{};
}

// The library makes its own connections, with no call to us before a login. So the command is run
// when one is refused, and the producer goes on with nothing sent twice.
bool Client::renew_password() {
  if (!has_logged_in_ || !settings_.password_command.is_set() ||
      password_property(settings_.properties) != "sasl.password") {
    return false;
  }
  std::string password = settings_.password_command.run(stop_);
  if (password == password_) return false;
  password_ = std::move(password);
  const Error error{
      rd_kafka_sasl_set_credentials(get(), property("sasl.username").c_str(), password_.c_str())};
  ensure(!error, "a name and a password are enough");
  log::info("Kafka refused a login; trying the new password from password_command");
  // Logins that had begun with the old password are still to be refused.
  for (const Instant end = Clock::now() + 1s; Clock::now() < end;) rd_kafka_poll(get(), 100);
  refusal_.reset();
  return true;
}

void Client::keep_trying(std::string_view job, Duration patience,
                         const std::function<bool(int)>& attempt) {
  const Instant deadline = Clock::now() + patience;
  // Short at first, to notice a refusal soon; then long enough for a slow link.
  for (int timeout_ms = 250; !attempt(timeout_ms); timeout_ms = std::min(2 * timeout_ms, 2000)) {
    poll(10ms);
    if (Clock::now() < deadline) continue;
    throw NoAnswer{fmt::format("could not {} at {} within {}{}{}", job, settings_.brokers,
                               duration_text(patience), last_trouble_.empty() ? "" : ": ",
                               last_trouble_)};
  }
}

void Client::on_error(rd_kafka_resp_err_t code, std::string_view reason) {
  if (auto refusal = login_refusal(settings_, code, reason)) {
    refusal_ = std::move(refusal);
  } else if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
    new_trouble_ = last_trouble_ = reason;
    if (const Instant now = Clock::now(); now >= next_warning_) {
      log::warning("Kafka: {}", reason);
      next_warning_ = now + 10s;
    }
  }
}

}  // namespace tidemark::kafka
