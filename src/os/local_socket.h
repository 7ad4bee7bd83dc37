// Unix sockets that carry one line each way.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

namespace tidemark {

// Only its owner may connect. Throws FileError.
class LocalListener {
 public:
  // Replaces any socket that a dead process left.
  explicit LocalListener(std::filesystem::path path);
  LocalListener(const LocalListener&) = delete;
  LocalListener& operator=(const LocalListener&) = delete;
  ~LocalListener();

  // One client at a time, until a stop is requested.
  void serve(const std::function<std::string(const std::string&)>& answer,
             const std::stop_token& stop) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

// Nothing if nobody listens there, or no answer comes.
std::optional<std::string> ask_local_socket(const std::filesystem::path& path,
                                            const std::string& line);

}  // namespace tidemark
