#include "status/dead_letter_tally.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "core/units.h"
#include "os/file.h"

namespace tidemark {
namespace {

constexpr std::size_t kHeadSize = 256;

// Labels end in a bare quote and a colon, which no JSON string can hold.
std::string_view between(std::string_view text, std::string_view before, std::string_view after) {
  const std::size_t start = text.find(before);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + before.size());
  return text.substr(0, text.find(after));
}

std::string json_text(std::string_view quoted) {
  const auto value = nlohmann::json::parse(quoted, nullptr, false);
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace

const DeadLetterFigures& DeadLetterTally::refresh() {
  std::error_code unreadable;
  const std::optional<File> file = std::filesystem::is_regular_file(path_, unreadable)
                                       ? std::optional{File{path_, O_RDONLY}}
                                       : std::nullopt;
  std::string head(kHeadSize, '\0');
  head.resize(file ? file->read_at(0, head) : 0);
  struct stat status{};
  const std::uint64_t inode = ::stat(path_.c_str(), &status) == 0 ? status.st_ino : 0;
  if (std::exchange(inode_, inode) != inode || !file || file->size() < counted_bytes_ ||
      !head.starts_with(head_)) {
    counted_bytes_ = 0;
    figures_ = {};
  }
  head_ = std::move(head);
  if (!file || file->size() == counted_bytes_) return figures_;

  std::string unread;
  std::string block(64 * kKiB, '\0');
  while (const std::size_t size = file->read_at(counted_bytes_ + unread.size(), block)) {
    std::size_t start = 0;
    const std::size_t searched = unread.size();
    unread.append(block, 0, size);
    for (auto end = unread.find('\n', searched); end != std::string::npos;
         end = unread.find('\n', start)) {
      count(std::string_view{unread}.substr(start, end - start));
      start = end + 1;
    }
    counted_bytes_ += start;
    unread.erase(0, start);
  }
  return figures_;
}

// A line holds a whole row, so only the fields before it are parsed.
void DeadLetterTally::count(std::string_view line) {
  if (line.empty()) return;
  ++figures_.count;
  const TableName table{json_text(between(line, R"(,"schema":)", R"(,"table":)")),
                        json_text(between(line, R"(,"table":)", R"(,"key":)"))};
  std::string& latest = figures_.latest[table];
  latest = std::max(latest, json_text(between(line, R"(,"time":)", R"(,"reason":)")));
}

}  // namespace tidemark
