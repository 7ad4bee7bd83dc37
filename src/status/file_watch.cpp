#include "status/file_watch.h"

#include "os/log.h"
#include "status/verdicts.h"

namespace tidemark {

FileWatch::FileWatch(Monitor& monitor) : monitor_{monitor} {
  look();
  thread_ = std::jthread{[this](const std::stop_token& stop) {
    while (sleep_unless_stopped(std::chrono::milliseconds{250}, stop)) look();
  }};
}

void FileWatch::look() {
  const std::shared_ptr<const Config> config = monitor_.config();
  try {
    read_new_verdicts(*config);
    for (const SinkConfig& sink : config->sinks) read_dead_letters(sink);
  } catch (const StopError& error) {
    log::warn_once(error.cause(), error.fix());
  }
}

void FileWatch::read_dead_letters(const SinkConfig& sink) {
  std::uint64_t seen = 0;
  monitor_.with_sink(sink.name,
                     [&](const SinkFigures& figures) { seen = figures.dead_letters_total; });
  // Only a first look sets the total. Later the lane counts, and a letter that it has only just
  // written would count twice.
  const bool starts_total = !dead_letters_.contains(sink.dead_letter_file);
  const DeadLetterFigures& letters =
      dead_letters_.try_emplace(sink.dead_letter_file, sink.dead_letter_file)
          .first->second.refresh();
  monitor_.with_sink(sink.name, [&](SinkFigures& figures) {
    figures.dead_letters = letters;
    figures.dead_letters_seen = seen;
    if (starts_total && figures.dead_letters_total == 0)
      figures.dead_letters_total = figures.dead_letters_seen = letters.count;
  });
}

void FileWatch::read_new_verdicts(const Config& config) {
  std::error_code missing;
  const auto written = std::filesystem::last_write_time(verdicts_file(config.state_dir), missing);
  if (std::exchange(verdicts_written_, written) == written) return;
  auto verdicts = read_verdicts(config.state_dir);
  monitor_.with_status([&](Status& status) { status.verdicts.swap(verdicts); });
}

}  // namespace tidemark
