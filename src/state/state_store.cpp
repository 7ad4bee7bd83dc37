#include "state/state_store.h"

#include <fmt/core.h>

#include "os/log.h"
#include "state/side_items.h"
#include "state/state_table.h"

namespace tidemark {
namespace {

namespace fs = std::filesystem;

constexpr const char* kStateFile = "state.json";

std::string place_of(const Config& config, const std::string& name) {
  if (!config.state_table) return config.state_dir / name;
  return fmt::format("item {} of pipeline {} in {}", name, config.name,
                     config.state_table->table.text());
}

std::optional<Items::Item> read_item_file(const fs::path& path) {
  auto text = read_file(path);
  if (!text) return std::nullopt;
  std::error_code ignored;
  const auto saved = std::chrono::file_clock::to_sys(fs::last_write_time(path, ignored));
  return Items::Item{std::move(*text), std::chrono::floor<Timestamp::duration>(saved)};
}

class PeekedItems final : public Items {
 public:
  PeekedItems(const Config& config, std::stop_token stop) : config_{config} {
    if (config.state_table) sql_.emplace(config.state_table->endpoint, std::move(stop));
  }

  // The directory has them until the first run with a table.
  [[nodiscard]] std::optional<Item> read(const std::string& name) const override {
    const std::scoped_lock lock{mutex_};
    if (sql_) sql_->close_if_old(Clock::now());
    auto item = sql_ ? StateTable::peek(config_, sql_->get(), name) : std::nullopt;
    return item ? item : read_item_file(config_.state_dir / name);
  }
  void write(const std::string& /*name*/, const std::string& /*text*/) override {}
  void discard(const std::string& /*name*/) override {}
  [[nodiscard]] std::string place(const std::string& name) const override {
    return place_of(config_, name);
  }

 private:
  const Config& config_;
  mutable std::mutex mutex_;
  mutable std::optional<postgres::BriefConnection> sql_;
};

}  // namespace

std::unique_ptr<Items> peek_items(const Config& config, std::stop_token stop) {
  return std::make_unique<PeekedItems>(config, std::move(stop));
}

StateStore::StateStore(const Config& config)
    : config_{config},
      directory_{
          lock_directory(config.state_dir, "stop it first, or give this pipeline another name")},
      table_{config.state_table ? std::make_unique<StateTable>(config) : nullptr} {}

StateStore::~StateStore() = default;

void StateStore::check_table(const Config& config, const std::stop_token& stop) {
  if (!config.state_table) return;
  postgres::Connection sql{config.state_table->endpoint, postgres::Connection::Mode::Sql, stop};
  StateTable::check(config, sql);
}

Claim StateStore::try_to_claim(const std::stop_token& stop) {
  if (!table_) return Claim::Renewed;
  if (!table_->holds_lease() && !table_->try_to_claim(stop)) return Claim::Refused;
  move_files_to_table();
  return table_->take_claim();
}

bool StateStore::holds_lease() const { return !table_ || table_->holds_lease(); }

// state.json goes last, since it is what says that the move is done.
void StateStore::move_files_to_table() {
  const auto state = read_file(directory_.path() / kStateFile);
  if (!state) return;
  std::vector<fs::path> others;
  for (const fs::directory_entry& entry : fs::directory_iterator{directory_.path()}) {
    const std::string name = entry.path().filename();
    if (is_state_item(name) && name != kStateFile) others.push_back(entry.path());
  }
  if (!table_->read(kStateFile)) {
    for (const fs::path& path : others) write(path.filename(), read_file(path).value_or(""));
    write(kStateFile, *state);
    log::info("moved the state to {}", place(kStateFile));
  }
  remove_file(directory_.path() / kStateFile);
  for (const fs::path& path : others) remove_file(path);
}

std::optional<Items::Item> StateStore::read(const std::string& name) const {
  return table_ ? table_->read(name) : read_item_file(directory_.path() / name);
}

void StateStore::write(const std::string& name, const std::string& text) {
  table_ ? table_->write(name, text) : replace_file(directory_.path() / name, text);
}

void StateStore::discard(const std::string& name) {
  std::error_code ignored;
  table_ ? table_->remove(name) : static_cast<void>(fs::remove(directory_.path() / name, ignored));
}

std::string StateStore::place(const std::string& name) const { return place_of(config_, name); }

void StateStore::remove_all(const std::map<std::string, std::string>& kept) {
  if (table_) table_->remove(std::nullopt);
  for (const auto& [name, text] : kept) write(name, text);
  for (const fs::directory_entry& entry : fs::directory_iterator{directory_.path()}) {
    const std::string name = entry.path().filename();
    const auto starts_it = [&name](std::string_view prefix) { return name.starts_with(prefix); };
    const bool is_ours =
        is_state_item(name) ||
        std::ranges::any_of(std::array{"repair-", "verify.json", "verdicts.", "history.json",
                                       "control.sock", "state.json.tmp", "progress.json.tmp"},
                            starts_it);
    if (is_ours && name != kStateFile && (table_ || !kept.contains(name)))
      remove_file(entry.path());
  }
  remove_file(directory_.path() / kStateFile);
  // The directory stays if the user keeps something else in it.
  std::error_code ignored;
  fs::remove(directory_.path(), ignored);
}

}  // namespace tidemark
