#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <stop_token>

#include "config/config.h"
#include "os/file.h"
#include "state/items.h"

namespace tidemark {

class StateTable;

// How an instance came by the lease.
enum class Claim : std::uint8_t {
  Refused,
  // No other instance has had the lease since we last did.
  Renewed,
  // The previous holder, if any, gave the lease up cleanly.
  Handed,
  // The previous holder did not give the lease up, and may only be frozen.
  TakenOver
};

// A pipeline's items: in its directory, or in a table that several instances share. It holds the
// directory's lock either way.
class StateStore final : public Items {
 public:
  // Throws StopError if another process has the directory. `config` must outlive the store.
  explicit StateStore(const Config& config);
  ~StateStore() override;

  // A directory's lock gives the lease for good.
  Claim try_to_claim(const std::stop_token& stop);
  [[nodiscard]] bool holds_lease() const override;

  [[nodiscard]] std::optional<Item> read(const std::string& name) const override;
  void write(const std::string& name, const std::string& text) override;
  void discard(const std::string& name) override;
  [[nodiscard]] std::string place(const std::string& name) const override;

  // Removes all that the pipeline has stored but its dead letters, and then saves `kept` again, by
  // name.
  void remove_all(const std::map<std::string, std::string>& kept);

  // Throws unless the state's table could be used. Changes nothing.
  static void check_table(const Config& config, const std::stop_token& stop);

 private:
  void move_files_to_table();

  const Config& config_;
  File directory_;
  std::unique_ptr<StateTable> table_;
};

// A view of the items that takes no lock, for a command beside the pipeline. Writes to it are
// dropped. `config` must outlive it.
std::unique_ptr<Items> peek_items(const Config& config, std::stop_token stop);

}  // namespace tidemark
