#pragma once

#include <librdkafka/rdkafka.h>

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include "core/time.h"
#include "sinks/kafka/errors.h"
#include "sinks/kafka/kafka_settings.h"

namespace tidemark::kafka {

// Owns one of the library's objects.
template <auto Destroy>
struct Destroyer {
  void operator()(auto* object) const { Destroy(object); }
};
template <typename T, auto Destroy>
using Owned = std::unique_ptr<T, Destroyer<Destroy>>;
using TopicHandle = Owned<rd_kafka_topic_t, rd_kafka_topic_destroy>;
using Error = Owned<rd_kafka_error_t, rd_kafka_error_destroy>;

// Why the library would not take that property, in words that do not repeat its value.
std::optional<StopError> property_problem(const std::string& name, const std::string& value);

// One librdkafka handle. Its callbacks run inside poll(), on the caller's thread.
class Client {
 public:
  using OnReport = std::function<void(const rd_kafka_message_t&)>;
  static constexpr Duration kPatience = std::chrono::seconds{30};

  // A producer if it has `on_report`, and otherwise a consumer. `settings` must outlive it.
  Client(const Settings& settings, Properties defaults, std::stop_token stop,
         OnReport on_report = {});
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  [[nodiscard]] rd_kafka_t* get() const { return handle_.get(); }
  [[nodiscard]] std::string property(const char* name) const;
  [[nodiscard]] TopicHandle topic(const std::string& name) const;
  void stop_on(std::stop_token stop) { stop_ = std::move(stop); }
  // From now on, a refused password may be one that has been rotated.
  void note_login() { has_logged_in_ = true; }

  // Serves callbacks, waiting up to `timeout` for the first. Throws Cancelled, and LoginRefused.
  // The library reconnects by itself, so other troubles are only logged.
  void poll(Duration timeout = {});
  // The latest connection error that poll() logged. Each is returned only once.
  std::optional<std::string> take_trouble() { return std::exchange(new_trouble_, std::nullopt); }

  // Calls `attempt` with a timeout in milliseconds until it returns true. Throws NoAnswer if that
  // takes too long.
  void keep_trying(std::string_view job, Duration patience,
                   const std::function<bool(int)>& attempt);

 private:
  void on_error(rd_kafka_resp_err_t code, std::string_view reason);
  bool renew_password();

  const Settings& settings_;
  std::stop_token stop_;
  OnReport on_report_;
  // What password_command printed last.
  std::string password_;
  bool has_logged_in_ = false;
  std::optional<LoginRefused> refusal_;
  std::string last_trouble_;
  std::optional<std::string> new_trouble_;
  Instant next_warning_;
  Owned<rd_kafka_t, rd_kafka_destroy> handle_;
};

}  // namespace tidemark::kafka
