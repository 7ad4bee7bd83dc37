#include "sinks/file/marks.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "core/numbers.h"
#include "core/text.h"

namespace tidemark {
namespace {

constexpr std::string_view kMarksHeader = "tidemark marks 1\n";

}  // namespace

Marks Marks::create(const std::filesystem::path& path) {
  replace_file(path, kMarksHeader);
  return Marks{path};
}

Marks::Marks(const std::filesystem::path& path) : Marks{path, O_RDWR} {}

Marks::Marks(const std::filesystem::path& path, int flags)
    : file_{path, flags}, size_{kMarksHeader.size()}, synced_{size_} {}

SegmentScan Marks::read(const File& segment) {
  const auto damaged = [&] {
    return StopError{fmt::format("{} is damaged, or from a later release", file_.path().string()),
                     "run the release that wrote it, or move the whole directory away to have the "
                     "tables loaded into a new log"};
  };
  std::string content(file_.size(), '\0');
  content.resize(file_.read_at(0, content));
  if (!content.starts_with(kMarksHeader)) throw damaged();
  // A power cut can leave zeros where marks were not yet synced.
  const std::string_view text = std::string_view{content}.substr(0, content.find('\0'));
  const std::uint64_t intact_size = whole_lines_size(segment);
  SegmentScan reached;
  for (auto end = text.find('\n', size_); end != std::string_view::npos;
       end = text.find('\n', size_)) {
    const std::vector<std::string_view> words = split(text.substr(size_, end - size_), ' ');
    const auto size = words.size() == 2 ? parse_integer<std::uint64_t>(words[0]) : std::nullopt;
    if (!size || *size < reached.intact_size) throw damaged();
    if (*size > intact_size) break;
    const auto position = Position::parse(words[1]);
    if (!position && words[1] != "-") throw damaged();
    reached = {*size, position ? position : reached.position};
    size_ = end + 1;
  }
  if (!is_between_lines(segment, reached.intact_size)) throw damaged();
  return reached;
}

SegmentScan Marks::peek(const std::filesystem::path& path, const File& segment) {
  return Marks{path, O_RDONLY}.read(segment);
}

SegmentScan Marks::recover(const File& segment) {
  const SegmentScan reached = read(segment);
  file_.truncate(size_);
  file_.sync();
  synced_ = size_;
  return reached;
}

bool Marks::empty() const { return size_ == kMarksHeader.size(); }

void Marks::add(std::uint64_t segment_size, std::optional<Position> position) {
  const std::string line = fmt::format("{} {}\n", segment_size, position ? position->text() : "-");
  file_.write_at(size_, line);
  size_ += line.size();
}

void Marks::sync() {
  if (synced_ == size_) return;
  try {
    file_.sync();
  } catch (const FileError&) {
    // The kernel reports a failed write only once.
    file_.truncate(synced_);
    throw;
  }
  synced_ = size_;
}

}  // namespace tidemark
