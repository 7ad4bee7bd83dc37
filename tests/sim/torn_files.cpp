#include "sim/torn_files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

namespace tidemark::sim {

class TornFiles::Handle final : public OpenFile {
 public:
  Handle(TornFiles& disk, NodePointer node, Path path)
      : disk_{disk}, node_{std::move(node)}, path_{std::move(path)} {}

  std::uint64_t size() override {
    const std::scoped_lock lock{disk_.mutex_};
    return node_->content.size();
  }

  std::size_t read_at(std::uint64_t offset, std::span<char> into) override {
    const std::scoped_lock lock{disk_.mutex_};
    ++disk_.reads_;
    if (offset >= node_->content.size()) return 0;
    return node_->content.copy(into.data(), into.size(), offset);
  }

  void write_at(std::uint64_t offset, std::string_view bytes) override {
    const std::scoped_lock lock{disk_.mutex_};
    ++disk_.writes_;
    const std::uint64_t free = disk_.capacity_ - std::min(disk_.capacity_, disk_.root_->used());
    const std::uint64_t limit = node_->content.size() + free;
    const std::string_view stored =
        bytes.substr(0, disk_.fails_writes_ ? bytes.size() / 2 : limit - std::min(limit, offset));
    if (!stored.empty()) make({offset, std::string{stored}});
    if (stored.size() < bytes.size()) {
      throw FileError{"write", path_, disk_.fails_writes_ ? EIO : ENOSPC};
    }
  }

  void truncate(std::uint64_t size) override {
    const std::scoped_lock lock{disk_.mutex_};
    make({size, {}});
  }

  void sync() override {
    const std::scoped_lock lock{disk_.mutex_};
    ++disk_.syncs_;
    const std::vector<Change> changes = std::exchange(node_->changes, {});
    if (disk_.fails_syncs_) throw FileError{"sync", path_, EIO};
    for (const Change& change : changes) change.apply_to(node_->synced_content);
  }

 private:
  void make(Change change) {
    change.apply_to(node_->content);
    node_->changes.push_back(std::move(change));
  }

  TornFiles& disk_;
  NodePointer node_;
  Path path_;
};

void TornFiles::Change::apply_to(std::string& content) const {
  if (bytes.empty() || content.size() < offset) content.resize(offset);
  content.replace(offset, bytes.size(), bytes);
}

void TornFiles::Node::set_name(const std::string& name, const NodePointer& node) {
  names.erase(name);
  if (node) names[name] = node;
  name_changes.emplace_back(name, node);
}

void TornFiles::Node::cut_power(Random& random) {
  // Some files and directories come through whole, some lose all, and some lose a part.
  const std::size_t odds = std::array<std::size_t, 4>{1, 2, 16, 1'000'000}[random.below(4)];
  for (Change& change : std::exchange(changes, {})) {
    if (random.one_in(odds)) {
      if (change.bytes.empty() || random.one_in(2)) continue;
      // The file has grown by all of the write or by some, and only the write's start arrived.
      const std::size_t size = random.one_in(2) ? change.bytes.size()  //
                                                : random.between(1, change.bytes.size());
      synced_content.resize(std::max<std::size_t>(synced_content.size(), change.offset + size));
      change.bytes.resize(random.one_in(2) ? 0 : random.below(size + 1));
      if (change.bytes.empty()) continue;
    }
    change.apply_to(synced_content);
  }
  content = synced_content;

  for (const auto& [name, node] : std::exchange(name_changes, {})) {
    if (random.one_in(odds)) continue;
    synced_names.erase(name);
    if (node) synced_names[name] = node;
  }
  names = synced_names;
  for (const auto& [name, node] : names) node->cut_power(random);
}

TornFiles::NodePointer TornFiles::Node::safe_part() const {
  auto safe = std::make_shared<Node>(Node{is_directory, synced_content});
  for (const Change& change : changes) {
    if (change.bytes.empty())
      safe->content.resize(std::min<std::size_t>(safe->content.size(), change.offset));
  }
  for (const auto& [name, node] : synced_names) {
    if (names.contains(name) && names.at(name) == node) safe->names[name] = node->safe_part();
  }
  return safe;
}

std::uint64_t TornFiles::Node::used() const {
  std::uint64_t bytes = content.size();
  for (const auto& [name, node] : names) bytes += node->used();
  return bytes;
}

TornFiles::NodePointer TornFiles::find(const Path& path) const {
  NodePointer node = root_;
  for (const Path& part : path.relative_path()) {
    if (part.empty() || part == ".") continue;
    const auto child = node->names.find(part);
    if (child == node->names.end()) return nullptr;
    node = child->second;
  }
  return node;
}

void TornFiles::set_capacity(std::uint64_t bytes) {
  const std::scoped_lock lock{mutex_};
  capacity_ = bytes;
}

void TornFiles::fail_writes(bool fail) {
  const std::scoped_lock lock{mutex_};
  fails_writes_ = fail;
}

void TornFiles::fail_syncs(bool fail) {
  const std::scoped_lock lock{mutex_};
  fails_syncs_ = fail;
}

void TornFiles::power_cut(Random& random) {
  const std::scoped_lock lock{mutex_};
  root_->cut_power(random);
}

void TornFiles::lose_everything() {
  const std::scoped_lock lock{mutex_};
  *root_ = {.is_directory = true};
}

void TornFiles::copy_what_is_safe(const TornFiles& other) {
  const std::scoped_lock lock{mutex_, other.mutex_};
  root_ = other.root_->safe_part();
}

std::uint64_t TornFiles::used() const {
  const std::scoped_lock lock{mutex_};
  return root_->used();
}

std::vector<std::string> TornFiles::list(const Path& directory) {
  const std::scoped_lock lock{mutex_};
  const NodePointer node = find(directory);
  if (!node) return {};
  if (!node->is_directory) throw FileError{"list", directory, ENOTDIR};
  std::vector<std::string> names;
  for (const auto& [name, child] : node->names) names.push_back(name);
  return names;
}

std::unique_ptr<OpenFile> TornFiles::open(const Path& path, Access access) {
  const std::scoped_lock lock{mutex_};
  if (access == Access::Create) {
    if (find(path)) throw FileError{"create", path, EEXIST};
    const NodePointer parent = find(path.parent_path());
    if (parent && parent->is_directory) parent->set_name(path.filename(), std::make_shared<Node>());
  }
  NodePointer node = find(path);
  if (!node || node->is_directory) throw FileError{"open", path, node ? EISDIR : ENOENT};
  return std::make_unique<Handle>(*this, std::move(node), path);
}

void TornFiles::remove(const Path& path) {
  const std::scoped_lock lock{mutex_};
  if (find(path)) find(path.parent_path())->set_name(path.filename(), nullptr);
}

void TornFiles::make_directory(const Path& directory) {
  const std::scoped_lock lock{mutex_};
  Path made;
  for (const Path& part : directory) {
    const NodePointer parent = find(made);
    made /= part;
    if (!find(made)) parent->set_name(part, std::make_shared<Node>(Node{.is_directory = true}));
    if (!find(made)->is_directory) throw FileError{"create the directory", made, EEXIST};
  }
}

void TornFiles::sync_directory(const Path& directory) {
  const std::scoped_lock lock{mutex_};
  ++syncs_;
  const NodePointer node = find(directory);
  if (!node || fails_syncs_) throw FileError{"sync", directory, node ? EIO : ENOENT};
  node->synced_names = node->names;
  node->name_changes.clear();
}

void TornFiles::remove_empty_directory(const Path& directory) {
  const std::scoped_lock lock{mutex_};
  const NodePointer node = find(directory);
  if (node && node != root_ && node->is_directory && node->names.empty()) {
    find(directory.parent_path())->set_name(directory.filename(), nullptr);
  }
}

FileSystem::Space TornFiles::space(const Path& /*directory*/) {
  const std::scoped_lock lock{mutex_};
  return {capacity_ - std::min(capacity_, root_->used()), capacity_};
}

}  // namespace tidemark::sim
