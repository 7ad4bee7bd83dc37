#include "os/password_command.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "core/error.h"
#include "core/units.h"
#include "os/descriptor.h"
#include "os/wait.h"

namespace tidemark {
namespace {

constexpr Duration kCommandTimeout = std::chrono::seconds{30};
constexpr std::size_t kLongestPassword = 64 * kKiB;

[[noreturn]] void command_failed(std::string_view how) {
  throw LoginRefused{fmt::format("password_command {}", how),
                     "run the command by hand, as the user that runs Tidemark, to see why. It must "
                     "print the password alone, on one line"};
}

// A shell in a process group of its own, which is killed whole if the shell has not ended.
class Shell {
 public:
  Shell(std::string command, int output) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    // A traced or failing command may print the password there.
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

    // The signals that this process blocks or ignores must work as usual in the command.
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(
        &attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    std::string shell = "/bin/sh";
    std::string flag = "-c";
    const std::array<char*, 4> arguments{shell.data(), flag.data(), command.data(), nullptr};
    const int error =
        posix_spawn(&pid_, shell.c_str(), &files, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) command_failed(fmt::format("could not start: {}", std::strerror(error)));
  }
  Shell(const Shell&) = delete;
  Shell& operator=(const Shell&) = delete;
  ~Shell() {
    if (has_ended()) return;
    ::kill(-pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  bool has_ended() {
    ended_ = ended_ || ::waitpid(pid_, &status_, WNOHANG) != 0;
    return ended_;
  }
  void require_success() const {
    if (WIFSIGNALED(status_))
      command_failed(fmt::format("was ended by signal {}", WTERMSIG(status_)));
    if (WEXITSTATUS(status_) != 0)
      command_failed(fmt::format("exited with code {}", WEXITSTATUS(status_)));
  }

 private:
  pid_t pid_ = 0;
  int status_ = 0;
  bool ended_ = false;
};

}  // namespace

PasswordCommand::PasswordCommand(const Setting& section) {
  section.read_text("password_command", command_);
  if (const Setting* const password = section.find("password"); password != nullptr && is_set())
    password->reject("is given beside password_command", "remove one of the two");
}

std::string PasswordCommand::run(const std::stop_token& stop) const {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    command_failed(fmt::format("could not start: {}", std::strerror(errno)));
  const Descriptor reader{ends[0]};
  const Descriptor writer{ends[1]};
  Shell shell{command_, writer.get()};

  // The shell's exit ends the output, and not the pipe's end, which an agent that the command
  // started may hold open.
  const Instant deadline = Clock::now() + kCommandTimeout;
  std::string password;
  for (bool is_last_round = false; !is_last_round;) {
    if (stop.stop_requested()) throw Cancelled{};
    if (Clock::now() > deadline) command_failed("took over " + duration_text(kCommandTimeout));
    is_last_round = shell.has_ended();
    while (wait_for_descriptor(reader.get(), POLLIN, std::chrono::milliseconds{2}) != 0) {
      std::array<char, 4 * kKiB> piece{};
      const ssize_t size = ::read(reader.get(), piece.data(), piece.size());
      if (size > 0) password.append(piece.data(), static_cast<std::size_t>(size));
      if (password.size() > kLongestPassword)
        command_failed("printed over " + size_text(kLongestPassword));
    }
  }
  shell.require_success();
  if (password.ends_with('\n')) password.pop_back();
  if (password.ends_with('\r')) password.pop_back();
  if (password.empty()) command_failed("printed nothing");
  if (password.find_first_of(std::string_view{"\n\r\0", 3}) != std::string::npos)
    command_failed("printed more than one line of text");
  return password;
}

}  // namespace tidemark
