#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace tidemark {

// The dead letters that a file had at one moment, each known by its line's number. The lane may add
// more meanwhile. Every method throws StopError.
class LetterFile {
 public:
  explicit LetterFile(std::filesystem::path path);

  [[nodiscard]] std::size_t size() const { return is_done_.size(); }
  void for_each(const std::function<void(std::size_t, const std::string&)>& visit) const;
  void mark_done(std::size_t number) { is_done_[number] = true; }
  // Rewrites the file without the letters marked done. Call only while the lane's sink is closed. A
  // crash leaves the file as it was, or as it will be. Gives the number of letters that it then
  // has, new ones included.
  std::size_t remove_done() const;

 private:
  void read_lines(const std::function<bool(std::size_t, const std::string&)>& visit) const;

  std::filesystem::path path_;
  // The first line holds a time, and so tells the file from one that has taken its place.
  std::string first_line_;
  std::vector<bool> is_done_;
};

}  // namespace tidemark
