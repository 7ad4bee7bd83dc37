#include "sources/mysql/binlog/savepoints.h"

#include <ranges>

#include "sources/mysql/client/bytes.h"

namespace tidemark::mysql {

void Savepoints::set(const std::string& name, EventSpool::Mark mark,
                     const std::filesystem::path& directory) {
  constexpr std::size_t kMostInMemory = 4096;
  latest_[name] = mark;
  if (latest_.size() < kMostInMemory) return;
  std::string record;
  for (const auto& [its_name, its_mark] : latest_)
    record += little_endian(its_name.size(), 4) + its_name + little_endian(its_mark.on_disk, 8) +
              little_endian(its_mark.in_memory, 8);
  if (!file_) file_ = std::make_unique<RecordFile>(directory);
  offsets_.push_back(file_->size());
  file_->append(record);
  latest_.clear();
}

EventSpool::Mark Savepoints::find(const std::string& name) {
  if (const auto found = latest_.find(name); found != latest_.end()) return found->second;
  for (const std::uint64_t offset : offsets_ | std::views::reverse) {
    const std::string record = file_->read_at(offset);
    for (Bytes in{record}; !in.empty();) {
      const bool is_meant = in.take(in.number(4)) == name;
      const EventSpool::Mark mark{in.number(8), in.number(8)};
      if (is_meant) return mark;
    }
  }
  return {};
}

void Savepoints::clear() {
  latest_.clear();
  file_.reset();
  offsets_.clear();
}

}  // namespace tidemark::mysql
