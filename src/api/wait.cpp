// A sink's position says that it shows every commit that starts below it. The caller's LSN may be
// the start of a commit, so the position to wait for is one more. But if the WAL ends just there,
// that is never reached, and no commit starts there either. Only a reading of the source taken
// after the request came can tell the two apart. It also shows that the sinks' positions are still
// of the source's history, and not of a primary that has since been replaced.

#include "api/wait.h"

#include <fmt/core.h>

#include <utility>

#include "core/text.h"
#include "sources/registry.h"

namespace tidemark::api {
namespace {

using namespace std::chrono_literals;

std::vector<std::string> choose_sinks(const Config& config, std::vector<std::string> names) {
  for (const std::string& name : names) config.require_sink(name);
  if (names.empty())
    std::ranges::transform(config.sinks, std::back_inserter(names), &SinkConfig::name);
  return names;
}

class Waiter {
 public:
  Waiter(Monitor& monitor, const Parameters& parameters)
      : monitor_{monitor},
        sinks_{choose_sinks(*monitor.config(), parameters.all("sink"))},
        deadline_{came_ + parameters.timeout(5s)} {
    const std::string text = parameters.one("lsn").value_or("");
    lsn_ = Lsn::parse(text);
    if (source_kind(monitor.config()->source.endpoint.url).has_gtids &&
        position_includes("", text).has_value())
      gtids_ = text;
    if (text != "now" && !lsn_ && gtids_.empty())
      throw UsageError{"lsn is missing, or is not a position",
                       "write now, an LSN such as 0/16B3E08, or for MySQL a GTID"};
  }

  std::optional<ServerReply> operator()() {
    take_reading();
    if (has_reading_ && lsn_ && behind().empty())
      return ServerReply{200, fmt::format(R"({{"lsn":"{}"}})"
                                          "\n",
                                          lsn_->text())};
    const Instant now = Clock::now();
    if (now >= deadline_) throw Refusal{504, why_not(), "wait again, or see `tidemark status`"};
    if (!has_reading_ && (!std::exchange(has_asked_, true) || !gtids_.empty()))
      monitor_.ask_for_reading();
    if (may_stall_ && now >= next_nudge_ && monitor_.with_status([this](const Status& status) {
          return status.stream.received < target_;
        })) {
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
      const SourceHealth& wal = *status.wal;
      // A replica may not have applied those GTIDs yet.
      if (!gtids_.empty() && position_includes(wal.position, gtids_) != true) return;
      has_reading_ = true;
      target_ = lsn_ ? wal.beyond(*lsn_) : wal.inserted;
      lsn_ = lsn_.value_or(wal.inserted);
      may_stall_ = wal.may_stall_before(*lsn_);
    });
  }

  [[nodiscard]] std::vector<std::string> behind() const {
    std::vector<std::string> names = sinks_;
    std::erase_if(names,
                  [this](const std::string& sink) { return monitor_.is_visible(sink, target_); });
    return names;
  }

  [[nodiscard]] std::string why_not() const {
    if (!has_reading_ && !gtids_.empty() && monitor_.phase() == Phase::Streaming)
      return "the source lacks that GTID, or does not answer";
    if (!has_reading_ || !lsn_)
      return fmt::format(
          "the pipeline is not streaming, or the source does not answer; the phase is {}",
          phase_name(monitor_.phase()));
    return fmt::format("{} is not visible yet in sink {}; the phase is {}", lsn_->text(),
                       join(behind()), phase_name(monitor_.phase()));
  }

  Monitor& monitor_;
  std::vector<std::string> sinks_;
  Instant came_ = Clock::now();
  Instant deadline_;
  // For lsn=now or a GTID, empty until the source has reported its position.
  std::optional<Lsn> lsn_;
  std::string gtids_;
  Lsn target_;
  bool has_asked_ = false;
  bool has_reading_ = false;
  bool may_stall_ = false;
  // Most commits are flushed and sent before then.
  Instant next_nudge_ = came_ + 10ms;
};

}  // namespace

PendingReply wait_for_position(Monitor& monitor, const ServerRequest& request) {
  return Waiter{monitor, {request, {"lsn", "sink", "timeout"}}};
}

}  // namespace tidemark::api
