#include "journal/file_system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace tidemark {
namespace {

namespace fs = std::filesystem;

class LocalFile final : public OpenFile {
 public:
  explicit LocalFile(File file) : file_{std::move(file)} {}

  std::uint64_t size() override { return file_.size(); }
  std::size_t read_at(std::uint64_t offset, std::span<char> into) override {
    return file_.read_at(offset, into);
  }
  void write_at(std::uint64_t offset, std::string_view bytes) override {
    file_.write_at(offset, bytes);
  }
  void truncate(std::uint64_t size) override { file_.truncate(size); }
  void sync() override { file_.sync(); }

 private:
  File file_;
};

class LocalFiles final : public FileSystem {
 public:
  std::vector<std::string> list(const fs::path& directory) override {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator next{directory, error}; !error && next != fs::directory_iterator{};
         next.increment(error)) {
      names.push_back(next->path().filename());
    }
    if (error && error.value() != ENOENT) throw FileError{"list", directory, error.value()};
    return names;
  }

  std::unique_ptr<OpenFile> open(const fs::path& path, Access access) override {
    if (access == Access::Create) return std::make_unique<LocalFile>(File::create_private(path));
    return std::make_unique<LocalFile>(File{path, access == Access::Read ? O_RDONLY : O_RDWR});
  }

  void remove(const fs::path& path) override {
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) throw FileError{"remove", path, errno};
  }

  void make_directory(const fs::path& directory) override {
    fs::path made;
    for (const fs::path& part : directory) {
      made /= part;
      std::error_code ignored;
      if (fs::is_directory(made, ignored)) continue;
      if (::mkdir(made.c_str(), 0700) != 0 || ::chmod(made.c_str(), 0700) != 0) {
        throw FileError{"create the directory", made, errno};
      }
    }
  }

  void sync_directory(const fs::path& directory) override { tidemark::sync_directory(directory); }
  void remove_empty_directory(const fs::path& directory) override { ::rmdir(directory.c_str()); }

  Space space(const fs::path& directory) override {
    std::error_code error;
    for (fs::path nearest = fs::absolute(directory, error);; nearest = nearest.parent_path()) {
      const fs::space_info found = fs::space(nearest, error);
      if (!error) return {found.available, found.capacity};
      if (error.value() != ENOENT || !nearest.has_relative_path()) {
        throw FileError{"measure the disk of", directory, error.value()};
      }
    }
  }
};

}  // namespace

FileSystem& local_files() {
  static LocalFiles files;
  return files;
}

}  // namespace tidemark
