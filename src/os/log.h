#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/time.h"

// Logs go to stderr, one line each. Safe from any thread.
namespace tidemark::log {

enum class Level : std::uint8_t { Debug, Info, Warning, Error };
enum class Format : std::uint8_t { Text, Json };

struct Options {
  Level level = Level::Info;
  Format format = Format::Text;
};

// Call before starting threads.
void configure(Options options);
void write(Level level, std::string_view message);

// Says nothing if the same has been said before, as it would be at every reconnect.
void warn_once(std::string_view message,
               std::source_location kind = std::source_location::current());
void warn_once(std::string_view cause, std::string_view fix,
               std::source_location kind = std::source_location::current());
// While a listener is set, warn_once() calls it instead of logging. The listener runs under the
// log's lock, so it must not log. `fix` may be empty.
using WarningListener =
    std::function<void(std::string_view cause, std::string_view fix, std::source_location kind)>;
void divert_warn_once(WarningListener listener);

struct Entry {
  Timestamp time;
  Level level;
  std::string message;
};
// The last few warnings and errors, newest first.
std::vector<Entry> recent_trouble();

// Whether a person is watching, so that a status line makes sense.
bool is_interactive();
// Keeps one line below the log, redrawn in place. An empty string removes it.
void show_status_line(std::string line);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Debug, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Info, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Warning, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Error, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tidemark::log
