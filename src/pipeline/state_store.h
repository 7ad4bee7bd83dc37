#pragma once

#include <filesystem>
#include <optional>

#include "os/file.h"
#include "pipeline/state.h"

namespace tidemark {

// A pipeline's state on disk. Holds the directory's lock, so one process at a time.
class StateStore {
 public:
  explicit StateStore(const std::filesystem::path& directory);

  // Nothing only if no state was ever written. State that cannot be read is a StopError.
  [[nodiscard]] std::optional<State> load() const;
  // The same without the lock, for a command beside the pipeline.
  static std::optional<State> peek(const std::filesystem::path& directory);
  // Survives a power cut once it returns.
  void save(const State& state) const;
  void remove() const;

  // The highest commit LSN that a sink may have been sent in that epoch. In a small file of its
  // own, because it is written before every batch, and from that sink's thread.
  [[nodiscard]] Lsn load_horizon(const std::string& sink, const Epoch& epoch) const;
  void save_horizon(const std::string& sink, const Epoch& epoch, Lsn horizon) const;

 private:
  [[nodiscard]] std::filesystem::path horizon_file(const std::string& sink) const;

  File directory_;
  std::filesystem::path file_;
};

}  // namespace tidemark
