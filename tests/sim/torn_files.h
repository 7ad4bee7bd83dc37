#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/units.h"
#include "journal/file_system.h"
#include "sim/random.h"

namespace tidemark::sim {

// A disk in memory that keeps only the promises of FileSystem. The root and "." always exist.
class TornFiles final : public FileSystem {
 public:
  using Path = std::filesystem::path;

  void set_capacity(std::uint64_t bytes);
  // While set, a write stores half of its bytes and fails.
  void fail_writes(bool fail);
  // While set, the sync of a file or a directory fails. As on Linux, no later sync then stores the
  // bytes that a file's failed sync was given.
  void fail_syncs(bool fail);

  // Each unsynced write is kept, dropped, zero-filled or torn, and each unsynced change to a
  // directory is kept or undone, independently. Close all files first.
  void power_cut(Random& random);
  void lose_everything();
  // Becomes what the worst power cut would leave of the other disk.
  void copy_what_is_safe(const TornFiles& other);

  [[nodiscard]] std::uint64_t used() const;
  [[nodiscard]] std::size_t writes() const { return writes_; }
  [[nodiscard]] std::size_t reads() const { return reads_; }
  [[nodiscard]] std::size_t syncs() const { return syncs_; }

  std::vector<std::string> list(const Path& directory) override;
  std::unique_ptr<OpenFile> open(const Path& path, Access access) override;
  void remove(const Path& path) override;
  void make_directory(const Path& directory) override;
  void sync_directory(const Path& directory) override;
  void remove_empty_directory(const Path& directory) override;
  Space space(const Path& directory) override;

 private:
  class Handle;
  struct Node;
  using NodePointer = std::shared_ptr<Node>;
  using Names = std::map<std::string, NodePointer>;

  // A write, or without bytes a truncation.
  struct Change {
    std::uint64_t offset = 0;
    std::string bytes;

    void apply_to(std::string& content) const;
  };
  struct Node {
    bool is_directory = false;
    std::string content;
    std::string synced_content;
    std::vector<Change> changes;
    Names names;
    Names synced_names;
    // A null node is a removal.
    std::vector<std::pair<std::string, NodePointer>> name_changes;

    void set_name(const std::string& name, const NodePointer& node);
    void cut_power(Random& random);
    [[nodiscard]] NodePointer safe_part() const;
    [[nodiscard]] std::uint64_t used() const;
  };

  [[nodiscard]] NodePointer find(const Path& path) const;

  mutable std::mutex mutex_;
  NodePointer root_ = std::make_shared<Node>(Node{.is_directory = true});
  std::uint64_t capacity_ = 1024 * kGiB;
  bool fails_writes_ = false;
  bool fails_syncs_ = false;
  std::size_t writes_ = 0;
  std::size_t reads_ = 0;
  std::size_t syncs_ = 0;
};

}  // namespace tidemark::sim
