#include "sinks/redis/sentinels.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "core/error.h"
#include "core/numbers.h"
#include "core/text.h"
#include "os/log.h"

namespace tidemark::redis {
namespace {

// Writes wait while a sentinel is asked, so one that is silent is asked seldom.
constexpr Duration kSentinelTimeout = std::chrono::seconds{2};
constexpr Duration kRestAfterFailure = std::chrono::seconds{20};

bool has_any_flag(Reply instance, Words wanted) {
  const std::vector<std::string_view> flags = split(instance.field("flags"), ',');
  return std::ranges::find_first_of(flags, wanted) != flags.end();
}

}  // namespace

Sentinels::Sentinels(Address address, std::stop_token stop)
    : address_{std::move(address)}, stop_{std::move(stop)} {
  for (const std::string& host : address_.sentinels) sentinels_.push_back({host});
}

void Sentinels::stop_on(const std::stop_token& stop) {
  stop_ = stop;
  for (Sentinel& sentinel : sentinels_) {
    if (sentinel.connection) sentinel.connection->stop_on(stop);
  }
}

// The address comes last, so that it is no older than the rest.
Sentinels::Opinion Sentinels::ask(Sentinel& sentinel) {
  if (!sentinel.connection) {
    Address own{.socket = address_.socket, .login = address_.sentinel_login, .is_sentinel = true};
    own.socket.host = sentinel.host;
    own.socket.timeout = std::min(own.socket.timeout, kSentinelTimeout);
    sentinel.connection.emplace(std::move(own), stop_);
  }
  Connection& connection = *sentinel.connection;
  Opinion opinion;
  const Reply replicas = connection.call({"SENTINEL", "REPLICAS", address_.master});
  for (std::size_t i = 0; i < replicas.size(); ++i) {
    if (!has_any_flag(replicas[i], {"s_down", "disconnected"}) &&
        replicas[i].field("master-link-status") == "ok")
      ++opinion.replicas;
  }
  const Reply master = connection.call({"SENTINEL", "MASTER", address_.master});
  opinion.epoch = parse_integer<std::uint64_t>(master.field("config-epoch")).value_or(0);
  opinion.is_failing_over = has_any_flag(master, {"s_down", "failover_in_progress"});
  const Reply place = connection.call({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", address_.master});
  const std::string_view host = place[0].text();
  opinion.master = host.find(':') == std::string_view::npos
                       ? fmt::format("{}:{}", host, place[1].text())
                       : fmt::format("[{}]:{}", host, place[1].text());
  return opinion;
}

Sentinels::Opinion Sentinels::ask_all() {
  std::optional<Opinion> newest;
  std::exception_ptr mistake;
  std::vector<std::string> failures;
  for (Sentinel& sentinel : sentinels_) {
    if (Clock::now() < sentinel.ask_after) continue;
    try {
      const Opinion opinion = ask(sentinel);
      if (!newest || opinion.epoch > newest->epoch) newest = opinion;
      if (opinion.epoch < newest->epoch) continue;
      newest->replicas = std::max(newest->replicas, opinion.replicas);
      newest->is_failing_over = newest->is_failing_over || opinion.is_failing_over;
      continue;
    } catch (const PassingRefusal&) {
      mistake = std::current_exception();
    } catch (const StopError&) {
      mistake = std::current_exception();
    } catch (const RetryError& error) {
      failures.emplace_back(error.what());
    }
    sentinel.connection.reset();
    sentinel.ask_after = Clock::now() + kRestAfterFailure;
  }
  if (newest) return *newest;
  // With none left to ask, a failover would go unnoticed for the whole rest.
  for (Sentinel& sentinel : sentinels_) sentinel.ask_after = Clock::now() + kSentinelTimeout;
  if (mistake) std::rethrow_exception(mistake);
  throw RetryError{fmt::format("no sentinel answers: {}", join(failures, "; "))};
}

Connection Sentinels::connect_to_master() {
  if (sentinels_.empty()) return {address_, stop_};
  known_ = ask_all();
  Address master = address_;
  master.socket.host = known_.master;
  return {std::move(master), stop_};
}

void Sentinels::require_same_master() {
  if (std::ranges::none_of(sentinels_,
                           [](const Sentinel& s) { return Clock::now() >= s.ask_after; }))
    return;
  Opinion now;
  try {
    now = ask_all();
  } catch (const RetryError& error) {
    log::warn_once(
        fmt::format("a failover of {} would go unnoticed: {}", address_.master, error.what()));
    return;
  }
  if (now.epoch < known_.epoch) return;
  if (now.master != known_.master) {
    throw RetryError{fmt::format("the sentinels have moved {} from {} to {}", address_.master,
                                 known_.master, now.master)};
  }
  // A replica that has just lost its master is the one that will be promoted.
  if (now.is_failing_over) now.replicas = std::max(now.replicas, known_.replicas);
  known_ = now;
}

}  // namespace tidemark::redis
