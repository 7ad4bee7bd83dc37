#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>

#include "os/file.h"
#include "state/state.h"
#include "state/state_table.h"
#include "sources/postgres/catalog/column_history.h"

namespace tidemark {

// A pipeline's state: in its directory, or in a table that several instances share. It holds the
// directory's lock either way. Safe from any thread.
class StateStore {
 public:
  struct Glimpse {
    State state;
    Timestamp saved;
    bool slot_dropped = false;
  };

  // Throws StopError if another process has the directory.
  explicit StateStore(const Config& config);

  // Without any lock, for a command beside the pipeline.
  static std::optional<Glimpse> peek(const Config& config, const std::stop_token& stop);
  static std::optional<postgres::ColumnHistory> peek_history(const Config& config,
                                                             const std::stop_token& stop);
  // Read anew at each load, and never saved. They refer to the config.
  static Notes peek_notes(const Config& config, const std::string& sink,
                              const std::stop_token& stop);

  // The right to use the state and write to the sinks. A directory's lock gives it for good.
  StateTable::Claim try_to_claim(const std::stop_token& stop);
  [[nodiscard]] bool holds_lease() const { return !table_ || table_->holds_lease(); }
  // Throws RetryError.
  void require_lease() const;

  // Nothing only if no state was ever written. State that cannot be read is a StopError.
  [[nodiscard]] std::optional<State> load() const;
  // Survives a power cut once it returns.
  void save(const State& state) const;
  void save_history(const postgres::ColumnHistory& history) const;
  // Leaves `kept_notes`, which are by sink.
  void remove(const std::map<std::string, std::string>& kept_notes = {}) const;

  // The highest commit LSN that a sink may have been sent in that epoch. A small item of its own,
  // because it is written before every batch, and from that sink's thread.
  [[nodiscard]] Lsn load_horizon(const std::string& sink, const Epoch& epoch) const;
  void save_horizon(const std::string& sink, const Epoch& epoch, Lsn horizon) const;

  // They refer to this store.
  [[nodiscard]] Notes notes_of(const std::string& sink) const;

  // We gave the slot up ourselves, for that reason. Kept in memory at least, as the disk may be
  // full.
  void record_dropped_slot(const std::string& reason);
  [[nodiscard]] std::optional<std::string> dropped_slot() const;
  void forget_dropped_slot();

 private:
  [[nodiscard]] std::optional<std::string> read(const std::string& item) const;
  void write(const std::string& item, const std::string& text) const;
  void move_files_to_table() const;

  const Config& config_;
  File directory_;
  std::unique_ptr<StateTable> table_;
  mutable std::mutex dropped_mutex_;
  std::optional<std::string> dropped_;
};

}  // namespace tidemark
