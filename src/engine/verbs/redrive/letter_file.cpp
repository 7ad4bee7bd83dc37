#include "engine/verbs/redrive/letter_file.h"

#include <fcntl.h>

#include <cerrno>
#include <fstream>

#include "os/file.h"

namespace tidemark {

LetterFile::LetterFile(std::filesystem::path path) : path_{std::move(path)} {
  read_lines([this](std::size_t number, const std::string& line) {
    if (number == 0) first_line_ = line;
    is_done_.push_back(line.empty());
    return true;
  });
}

// A last line without its end is being written, or was never durable.
void LetterFile::read_lines(
    const std::function<bool(std::size_t, const std::string&)>& visit) const {
  std::ifstream file{path_};
  if (!file && errno != ENOENT) throw FileError{"open", path_, errno};
  std::string line;
  std::size_t number = 0;
  for (; std::getline(file, line) && !file.eof(); ++number) {
    if (number == 0 && size() > 0 && line != first_line_) break;
    if (!visit(number, line)) return;
  }
  if (file.bad()) throw FileError{"read", path_, EIO};
  if (number < size())
    throw StopError{path_.string() + " was moved or changed during the redrive", "run it again"};
}

void LetterFile::for_each(const std::function<void(std::size_t, const std::string&)>& visit) const {
  read_lines([&](std::size_t number, const std::string& line) {
    if (number >= size()) return false;
    if (!is_done_[number]) visit(number, line);
    return true;
  });
}

std::size_t LetterFile::remove_done() const {
  namespace fs = std::filesystem;
  const fs::path next = path_.string() + ".next";
  std::size_t count = 0;
  try {
    const File file{next, O_WRONLY | O_CREAT | O_TRUNC};
    std::error_code failure;
    if (const auto status = fs::status(path_, failure); !failure)
      fs::permissions(next, status.permissions(), failure);
    std::uint64_t bytes = 0;
    read_lines([&](std::size_t number, const std::string& line) {
      if (number < size() && is_done_[number]) return true;
      file.write_at(bytes, line + '\n');
      bytes += line.size() + 1;
      ++count;
      return true;
    });
    file.sync();
    fs::rename(next, path_, failure);
    if (failure) throw FileError{"replace", path_, failure.value()};
  } catch (const StopError&) {
    remove_file(next);
    throw;
  }
  sync_directory(fs::absolute(path_).parent_path());
  if (count == 0) remove_file(path_);
  return count;
}

}  // namespace tidemark
