#include "sim/process_files.h"

#include <algorithm>
#include <cerrno>

namespace tidemark::sim {

class ProcessFiles::Handle final : public OpenFile {
 public:
  Handle(ProcessFiles& files, std::unique_ptr<OpenFile> file)
      : files_{files}, file_{std::move(file)} {}

  std::uint64_t size() override { return file_->size(); }
  std::size_t read_at(std::uint64_t offset, std::span<char> into) override {
    return file_->read_at(offset, into);
  }
  void write_at(std::uint64_t offset, std::string_view bytes) override {
    files_.require_life();
    file_->write_at(offset, bytes);
  }
  void truncate(std::uint64_t size) override {
    files_.require_life();
    ++files_.losses_;
    file_->truncate(size);
  }
  void sync() override {
    files_.require_life();
    if (!files_.skips_syncs) file_->sync();
  }

 private:
  ProcessFiles& files_;
  std::unique_ptr<OpenFile> file_;
};

void ProcessFiles::require_life() {
  if (!scheduler_.allows_effect()) throw FileError{"change", "the disk after a crash", EIO};
}

std::unique_ptr<OpenFile> ProcessFiles::open(const Path& path, Access access) {
  if (access == Access::Create) require_life();
  return std::make_unique<Handle>(*this, disk_.open(path, access));
}

void ProcessFiles::remove(const Path& path) {
  require_life();
  ++losses_;
  disk_.remove(path);
  const std::vector<std::string> rest =
      removes_too_much ? disk_.list(path.parent_path()) : std::vector<std::string>{};
  if (!rest.empty()) disk_.remove(path.parent_path() / std::ranges::min(rest));
}

void ProcessFiles::make_directory(const Path& directory) {
  require_life();
  disk_.make_directory(directory);
}

void ProcessFiles::sync_directory(const Path& directory) {
  require_life();
  disk_.sync_directory(directory);
}

void ProcessFiles::remove_empty_directory(const Path& directory) {
  require_life();
  disk_.remove_empty_directory(directory);
}

}  // namespace tidemark::sim
