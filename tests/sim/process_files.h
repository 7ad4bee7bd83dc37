#pragma once

#include "sim/scheduler.h"
#include "sim/torn_files.h"

namespace tidemark::sim {

// The disk as the simulated process sees it: a process that has crashed changes nothing more.
class ProcessFiles final : public FileSystem {
 public:
  using Path = std::filesystem::path;

  ProcessFiles(TornFiles& disk, Scheduler& scheduler) : disk_{disk}, scheduler_{scheduler} {}

  // Planted bugs: a file's sync does nothing; a removal takes the next file too.
  bool skips_syncs = false;
  bool removes_too_much = false;

  // Grows whenever a power cut could leave less than before.
  [[nodiscard]] std::size_t losses() const { return losses_; }

  std::vector<std::string> list(const Path& directory) override { return disk_.list(directory); }
  std::unique_ptr<OpenFile> open(const Path& path, Access access) override;
  void remove(const Path& path) override;
  void make_directory(const Path& directory) override;
  void sync_directory(const Path& directory) override;
  void remove_empty_directory(const Path& directory) override;
  Space space(const Path& directory) override { return disk_.space(directory); }

 private:
  class Handle;

  void require_life();

  TornFiles& disk_;
  Scheduler& scheduler_;
  std::size_t losses_ = 0;
};

}  // namespace tidemark::sim
