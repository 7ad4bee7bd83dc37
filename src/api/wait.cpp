// A sink's position says that it shows every commit that starts below it. The caller's LSN may be
// the start of a commit, so the position to wait for is one more. But if the WAL ends just there,
// that is never reached, and no commit starts there either. Only a reading of the source taken
// after the request came can tell the two apart. It also shows that the sinks' positions are still
// of the source's history, and not of a primary that has since been replaced.

#include "api/wait.h"

#include <fmt/core.h>

#include <numeric>
#include <utility>

#include "core/text.h"

namespace tidemark::api {
namespace {

using namespace std::chrono_literals;

std::vector<std::size_t> choose_sinks(const Config& config, const std::vector<std::string>& names) {
  std::vector<std::size_t> sinks(names.empty() ? config.sinks.size() : 0);
  std::iota(sinks.begin(), sinks.end(), 0);
  for (const std::string& name : names) {
    const auto sink = std::ranges::find(config.sinks, name, &SinkConfig::name);
    if (sink == config.sinks.end())
      throw UsageError{"there is no sink named " + name, "give the NAME of a [sinks.NAME] section"};
    sinks.push_back(static_cast<std::size_t>(sink - config.sinks.begin()));
  }
  return sinks;
}

class Waiter {
 public:
  Waiter(const Config& config, Monitor& monitor, const Parameters& parameters)
      : config_{config},
        monitor_{monitor},
        sinks_{choose_sinks(config, parameters.all("sink"))},
        deadline_{came_ + parameters.timeout(5s)} {
    const std::string text = parameters.one("lsn").value_or("");
    lsn_ = Lsn::parse(text);
    if (text != "now" && !lsn_)
      throw UsageError{"lsn is missing, or is not a position",
                       "write now, or an LSN such as 0/16B3E08"};
  }

  std::optional<ServerReply> operator()() {
    take_reading();
    if (has_reading_ && lsn_ && monitor_.is_visible(sinks_, target_))
      return ServerReply{200, fmt::format(R"({{"lsn":"{}"}})"
                                          "\n",
                                          lsn_->text())};
    const Instant now = Clock::now();
    if (now >= deadline_) throw Refusal{504, why_not(), "wait again, or see `tidemark status`"};
    if (!has_reading_ && !std::exchange(has_asked_, true)) monitor_.ask_for_reading();
    if (may_stall_ && now >= next_nudge_ &&
        monitor_.with_status([this](const Status& status) { return status.received < target_; })) {
      monitor_.ask_for_nudge();
      next_nudge_ = now + 1s;
    }
    return std::nullopt;
  }

 private:
  void take_reading() {
    if (has_reading_) return;
    monitor_.with_status([this](const Status& status) {
      if (!status.wal || status.wal->asked < came_ ||
          status.wal->started_at != status.streaming_from)
        return;
      const postgres::WalReading& wal = *status.wal;
      has_reading_ = true;
      target_ = lsn_ ? wal.beyond(*lsn_) : wal.inserted;
      lsn_ = lsn_.value_or(wal.inserted);
      may_stall_ = wal.may_stall_before(*lsn_);
    });
  }

  [[nodiscard]] std::string why_not() const {
    if (!has_reading_ || !lsn_)
      return fmt::format(
          "the pipeline is not streaming, or the source does not answer; the phase is {}",
          phase_name(monitor_.phase()));
    std::vector<std::string> behind;
    for (const std::size_t sink : sinks_) {
      if (!monitor_.is_visible({sink}, target_)) behind.push_back(config_.sinks[sink].name);
    }
    return fmt::format("{} is not visible yet in sink {}; the phase is {}", lsn_->text(),
                       join(behind), phase_name(monitor_.phase()));
  }

  const Config& config_;
  Monitor& monitor_;
  std::vector<std::size_t> sinks_;
  Instant came_ = Clock::now();
  Instant deadline_;
  // Nothing until the source has said what now is.
  std::optional<Lsn> lsn_;
  Lsn target_;
  bool has_asked_ = false;
  bool has_reading_ = false;
  bool may_stall_ = false;
  // Most commits are flushed and sent before then.
  Instant next_nudge_ = came_ + 10ms;
};

}  // namespace

PendingReply wait_for_position(const Config& config, Monitor& monitor,
                               const ServerRequest& request) {
  return Waiter{config, monitor, {request, {"lsn", "sink", "timeout"}}};
}

}  // namespace tidemark::api
