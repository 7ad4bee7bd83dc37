#include "os/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>

#include "core/error.h"
#include "core/text.h"

namespace tidemark::log {
namespace {

constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                             spdlog::level::err};

constexpr std::size_t kMostKept = 20;
constexpr std::size_t kLongestKept = 2000;

struct Output {
  Output() { apply({}); }

  void apply(Options chosen) {
    options = chosen;
    logger.set_level(kLevels.at(static_cast<std::size_t>(options.level)));
    logger.set_pattern(options.format == Format::Json
                           ? R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l","message":%v})"
                           : "%Y-%m-%dT%T.%eZ %^%l%$ %v",
                       spdlog::pattern_time_type::utc);
  }

  std::mutex mutex;
  Options options;
  std::string status_line;
  std::set<std::string> warnings_given;
  WarningListener listener;
  std::deque<Entry> trouble;
  spdlog::logger logger{"", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_st>()};
};

Output& output() {
  static Output instance;
  return instance;
}

void draw(std::string_view status_line) { fmt::print(stderr, "\r\x1b[K{}", status_line); }

std::string json_string(std::string_view message) {
  return nlohmann::json(message).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

void configure(Options options) { output().apply(options); }

void write(Level level, std::string_view message) {
  Output& out = output();
  const std::scoped_lock lock{out.mutex};
  if (level >= Level::Warning) {
    out.trouble.push_front({wall_clock_now(), level, std::string{message.substr(0, kLongestKept)}});
    if (out.trouble.size() > kMostKept) out.trouble.pop_back();
  }
  const std::string text =
      out.options.format == Format::Json ? json_string(message) : one_line(message);
  if (!out.status_line.empty()) draw("");
  out.logger.log(kLevels.at(static_cast<std::size_t>(level)), spdlog::string_view_t{text});
  if (!out.status_line.empty()) draw(out.status_line);
}

void divert_warn_once(WarningListener listener) {
  const std::scoped_lock lock{output().mutex};
  output().listener = std::move(listener);
}

void warn_once(std::string_view message, std::source_location kind) {
  warn_once(message, "", kind);
}

void warn_once(std::string_view cause, std::string_view fix, std::source_location kind) {
  const std::string message{fix.empty() ? cause : StopError{cause, fix}.what()};
  Output& out = output();
  std::unique_lock lock{out.mutex};
  const bool is_new = out.warnings_given.insert(message).second;
  if (out.listener) {
    if (is_new) out.listener(cause, fix, kind);
    return;
  }
  lock.unlock();
  if (is_new) write(Level::Warning, message);
}

std::vector<Entry> recent_trouble() {
  Output& out = output();
  const std::scoped_lock lock{out.mutex};
  return {out.trouble.begin(), out.trouble.end()};
}

bool is_interactive() {
  const Options& options = output().options;
  return options.format == Format::Text && options.level <= Level::Info &&
         isatty(STDERR_FILENO) == 1;
}

void show_status_line(std::string line) {
  Output& out = output();
  const std::scoped_lock lock{out.mutex};
  if (line != out.status_line) draw(line);
  out.status_line = std::move(line);
}

}  // namespace tidemark::log
