#include "copy/load_progress.h"

#include <algorithm>
#include <string>

#include "core/units.h"
#include "os/log.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kBarWidth = 20;

double per_second(std::uint64_t count, Duration elapsed) {
  return static_cast<double>(count) /
         std::max(std::chrono::duration<double>{elapsed}.count(), 1e-3);
}

}  // namespace

LoadProgress::LoadProgress(std::size_t tables, std::uint64_t total_bytes, Instant now)
    : total_bytes_{total_bytes}, started_{now}, interactive_{log::is_interactive()} {
  next_update_ = interactive_ ? now : now + 2s;
  log::info("loading {} table{}, {} on the server", tables, tables == 1 ? "" : "s",
            size_text(total_bytes));
}

LoadProgress::~LoadProgress() { log::show_status_line({}); }

void LoadProgress::update(std::uint64_t bytes, std::uint64_t rows, Instant now) {
  if (now < next_update_) return;
  next_update_ = now + (interactive_ ? 100ms : 10s);
  const double done = fraction(bytes);
  const Duration elapsed = now - started_;
  const std::string eta =
      done > 0 ? duration_text(std::chrono::round<Duration>(elapsed * ((1 - done) / done)))
               : "unknown";
  const std::string figures = fmt::format("{:.0f}%, {} rows, {:.0f} rows/s, ETA {}", 100 * done,
                                          rows, per_second(rows, elapsed), eta);
  if (interactive_) {
    std::string bar(static_cast<std::size_t>(done * kBarWidth), '#');
    bar.resize(kBarWidth, '.');
    log::show_status_line(fmt::format("[{}] {}", bar, figures));
  } else {
    log::info("loading: {}", figures);
  }
}

void LoadProgress::finish(std::uint64_t rows, Instant now) const {
  log::info("loaded {} row{} in {} ({:.0f} rows/s)", rows, rows == 1 ? "" : "s",
            duration_text(now - started_), per_second(rows, now - started_));
}

}  // namespace tidemark
