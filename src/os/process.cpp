#include "os/process.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <random>
#include <thread>

#include "core/units.h"
#include "os/log.h"

namespace tidemark {

void prepare_process() {
  // A closed pipe or a file size limit must arrive as an error from write.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  // If a standard descriptor were left closed, the next file opened would receive our output.
  // Read-only, so that writing to a closed stdout still fails.
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; ++descriptor) {
    if (::fcntl(descriptor, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }

  // Each open streamed transaction takes one descriptor.
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }

#ifdef __GLIBC__
  // Batches come and go all the time: keep their pages. A huge row's go straight back.
  ::mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  ::mallopt(M_TRIM_THRESHOLD, 16 * kMiB);
  // librdkafka frees small blocks by the thousand. Fast bins would only put off merging them.
  ::mallopt(M_MXFAST, 0);
#endif
}

std::stop_token stop_on_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT}) sigaddset(&signals, signal);
  // Under nohup a hangup is ignored, and stays so.
  if (std::signal(SIGHUP, SIG_DFL) == SIG_IGN) {
    std::signal(SIGHUP, SIG_IGN);
  } else {
    sigaddset(&signals, SIGHUP);
  }
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const std::stop_source stop;
  std::thread{[signals, stop] {
    int signal = 0;
    ::sigwait(&signals, &signal);
    stop.request_stop();
    ::sigwait(&signals, &signal);
    log::warning("second signal: leaving at once; the next run replays what was not confirmed");
    std::_Exit(static_cast<int>(ExitCode::GaveUp));
  }}.detach();
  return stop.get_token();
}

std::optional<std::string> environment_variable(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  if (value == nullptr) return std::nullopt;
  return value;
}

std::uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>{}(device);
}

std::string random_id() { return fmt::format("{:016x}", random_seed()); }

}  // namespace tidemark
