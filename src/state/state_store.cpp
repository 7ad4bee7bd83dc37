#include "state/state_store.h"

#include <fmt/core.h>

#include "core/digest.h"
#include "core/text.h"
#include "os/log.h"
#include "sources/postgres/catalog/history_json.h"
#include "state/state_json.h"

namespace tidemark {
namespace {

namespace fs = std::filesystem;
using stored::Json;

// Of every item.
constexpr unsigned kItemFormat = 1;
constexpr const char* kStateItem = "state.json";
constexpr const char* kDroppedItem = "dropped.json";
constexpr const char* kHistoryItem = "columns.json";
constexpr const char* kHorizonPrefix = "horizon-";
constexpr const char* kNotesPrefix = "notes-";

std::string horizon_item(const std::string& sink) {
  return fmt::format("{}{}.json", kHorizonPrefix, percent_encode(sink));
}

std::string place_of(const Config& config, const std::string& item) {
  if (!config.state_table) return config.state_dir / item;
  return fmt::format("item {} of pipeline {} in {}", item, config.name,
                     config.state_table->table.text());
}

// In the order of reading. A mirror's notes guard other writers' rows, so they are kept under both
// its destination and its name, and survive a change of either.
std::vector<std::string> notes_items(const Config& config, const std::string& sink) {
  std::vector<std::string> items;
  const auto found = std::ranges::find(config.sinks, sink, &SinkConfig::name);
  if (found != config.sinks.end() && found->sink->capabilities().mirrors_tables) {
    const std::string digest = sha256(found->sink->destination());
    items.push_back(fmt::format("{}@{}.json", kNotesPrefix, hex(digest.substr(0, 8))));
  }
  items.push_back(fmt::format("{}{}.json", kNotesPrefix, percent_encode(sink)));
  return items;
}

using ItemReader = std::function<std::optional<std::string>(const std::string&)>;

Notes readable_notes(const Config& config, const std::string& sink, const ItemReader& read) {
  const std::vector<std::string> items = notes_items(config, sink);
  std::string place = place_of(config, items.front());
  if (items.size() > 1) place += fmt::format(" (or its copy {})", items.back());
  return {.place = place, .load = [items, read]() -> std::optional<std::string> {
            for (const std::string& item : items) {
              if (auto text = read(item)) return text;
            }
            return std::nullopt;
          }};
}

// The directory has it until the first run with a table.
std::optional<std::string> peek_item(const Config& config, const std::string& item,
                                     const std::stop_token& stop) {
  if (config.state_table) {
    postgres::Connection sql{config.state_table->endpoint, postgres::Connection::Mode::Sql, stop};
    if (auto found = StateTable::peek(config, sql, item)) return std::move(found->text);
  }
  return read_file(config.state_dir / item);
}

State parse_state(const Config& config, const std::string& text) {
  return stored::parse(text, place_of(config, kStateItem), kItemFormat,
                       "restore this state, or delete it to have every table loaded again",
                       decode_state);
}

postgres::ColumnHistory parse_history(const Config& config, const std::string& text) {
  return stored::parse(text, place_of(config, kHistoryItem), kItemFormat,
                       "restore it; or have each shape rule name its tables and columns as they "
                       "are named now, and delete it",
                       decode_history);
}

bool knows_of_renames(const postgres::ColumnHistory& history) {
  return std::ranges::any_of(history.tables, [](const auto& entry) {
    const postgres::TablePast& table = entry.second;
    return (table.parent == 0 && table.names.size() > 1) ||
           std::ranges::any_of(table.columns,
                               [](const auto& column) { return column.second.names.size() > 1; });
  });
}

}  // namespace

StateStore::StateStore(const Config& config)
    : config_{config},
      directory_{
          lock_directory(config.state_dir, "stop it first, or give this pipeline another name")},
      table_{config.state_table ? std::make_unique<StateTable>(config) : nullptr} {}

std::optional<StateStore::Glimpse> StateStore::peek(const Config& config,
                                                    const std::stop_token& stop) {
  if (config.state_table) {
    postgres::Connection sql{config.state_table->endpoint, postgres::Connection::Mode::Sql, stop};
    if (const auto item = StateTable::peek(config, sql, kStateItem)) {
      return Glimpse{parse_state(config, item->text), item->saved,
                     StateTable::peek(config, sql, kDroppedItem).has_value()};
    }
  }
  const auto text = read_file(config.state_dir / kStateItem);
  if (!text) return std::nullopt;
  std::error_code ignored;
  const auto saved =
      std::chrono::file_clock::to_sys(fs::last_write_time(config.state_dir / kStateItem, ignored));
  return Glimpse{parse_state(config, *text), std::chrono::floor<Timestamp::duration>(saved),
                 fs::exists(config.state_dir / kDroppedItem, ignored)};
}

std::optional<postgres::ColumnHistory> StateStore::peek_history(const Config& config,
                                                                const std::stop_token& stop) {
  const auto text = peek_item(config, kHistoryItem, stop);
  return text ? std::optional{parse_history(config, *text)} : std::nullopt;
}

Notes StateStore::peek_notes(const Config& config, const std::string& sink,
                                 const std::stop_token& stop) {
  return readable_notes(config, sink, [&config, stop](const std::string& item) {
    return peek_item(config, item, stop);
  });
}

void StateStore::save_history(const postgres::ColumnHistory& history) const {
  write(kHistoryItem, stored::text_of(kItemFormat, encode_history(history)));
}

StateTable::Claim StateStore::try_to_claim(const std::stop_token& stop) {
  using Claim = StateTable::Claim;
  if (!table_) return Claim::Renewed;
  if (!table_->holds_lease() && !table_->try_to_claim(stop)) return Claim::Refused;
  move_files_to_table();
  const Claim claim = table_->take_claim();
  if (claim != Claim::Renewed) {
    const std::scoped_lock lock{dropped_mutex_};
    dropped_.reset();
  }
  return claim;
}

// The state goes last, since it is what says that the move is done.
void StateStore::move_files_to_table() const {
  const auto state = read_file(directory_.path() / kStateItem);
  if (!state) return;
  if (!table_->read(kStateItem)) {
    for (const fs::directory_entry& entry : fs::directory_iterator{directory_.path()}) {
      const std::string name = entry.path().filename();
      if (name == kDroppedItem || name == kHistoryItem ||
          ((name.starts_with(kHorizonPrefix) || name.starts_with(kNotesPrefix)) &&
           name.ends_with(".json")))
        write(name, read_file(entry.path()).value_or(""));
    }
    write(kStateItem, *state);
    log::info("moved the state to {}", place_of(config_, kStateItem));
  }
  remove_file(directory_.path() / kStateItem);
}

void StateStore::require_lease() const {
  if (!holds_lease()) throw RetryError{"this instance has lost its lease"};
}

std::optional<std::string> StateStore::read(const std::string& item) const {
  if (!table_) return read_file(directory_.path() / item);
  auto found = table_->read(item);
  return found ? std::optional{std::move(found->text)} : std::nullopt;
}

void StateStore::write(const std::string& item, const std::string& text) const {
  table_ ? table_->write(item, text) : replace_file(directory_.path() / item, text);
}

std::optional<State> StateStore::load() const {
  const auto text = read(kStateItem);
  return text ? std::optional{parse_state(config_, *text)} : std::nullopt;
}

void StateStore::save(const State& state) const {
  write(kStateItem, stored::text_of(kItemFormat, encode_state(state)));
}

void StateStore::remove(const std::map<std::string, std::string>& kept_notes) const {
  // The rules in the config may go on naming what has been renamed.
  const auto history = peek_history(config_, {});
  const bool keeps_history = history && knows_of_renames(*history);
  if (table_) table_->remove(std::nullopt);
  if (keeps_history) {
    save_history(*history);
    log::info("keeping {}, by which renamed columns stay hidden", place_of(config_, kHistoryItem));
  }
  std::set<std::string> kept_files;
  for (const auto& [sink, text] : kept_notes) {
    const Notes notes = notes_of(sink);
    notes.save(text);
    log::info("keeping {}, by which sink {} knows its own rows", notes.place, sink);
    if (table_) continue;
    for (const std::string& item : notes_items(config_, sink)) kept_files.insert(item);
  }
  if (table_ || !keeps_history) remove_file(directory_.path() / kHistoryItem);
  for (const fs::directory_entry& entry : fs::directory_iterator{directory_.path()}) {
    const std::string name = entry.path().filename();
    for (const char* const ours : {kHorizonPrefix, kNotesPrefix, kDroppedItem, "repair-",
                                   "verify.json", "verdicts.", "control.sock", "state.json.tmp"}) {
      if (name.starts_with(ours) && !kept_files.contains(name)) remove_file(entry.path());
    }
  }
  remove_file(directory_.path() / kStateItem);
  // The directory stays if the user keeps something else in it.
  std::error_code ignored;
  fs::remove(directory_.path(), ignored);
}

Lsn StateStore::load_horizon(const std::string& sink, const Epoch& epoch) const {
  const auto text = read(horizon_item(sink));
  if (!text) return {};
  return stored::parse(
      *text, place_of(config_, horizon_item(sink)), kItemFormat,
      "delete it; the sink's readers may then see the next replay", [&](const Json& document) {
        const Lsn horizon = stored::parsed<Lsn>(document.at("commit_lsn")).value_or(Lsn{});
        return stored::epoch_from(document.at("epoch")) == epoch ? horizon : Lsn{};
      });
}

void StateStore::save_horizon(const std::string& sink, const Epoch& epoch, Lsn horizon) const {
  write(horizon_item(sink), stored::text_of(kItemFormat, {{"epoch", stored::epoch_json(epoch)},
                                                          {"commit_lsn", horizon.text()}}));
}

Notes StateStore::notes_of(const std::string& sink) const {
  Notes notes =
      readable_notes(config_, sink, [this](const std::string& item) { return read(item); });
  notes.save = [this, items = notes_items(config_, sink)](const std::string& text) {
    for (const std::string& item : items) write(item, text);
  };
  return notes;
}

void StateStore::record_dropped_slot(const std::string& reason) {
  const std::scoped_lock lock{dropped_mutex_};
  dropped_ = reason;
  try {
    write(kDroppedItem, stored::text_of(kItemFormat, {{"reason", reason}}));
  } catch (const std::runtime_error& error) {
    log::warning("cannot record that the slot is being dropped: {}", error.what());
  }
}

std::optional<std::string> StateStore::dropped_slot() const {
  const std::scoped_lock lock{dropped_mutex_};
  const auto text = dropped_ ? std::nullopt : read(kDroppedItem);
  if (!text) return dropped_;
  return stored::parse(
      *text, place_of(config_, kDroppedItem), kItemFormat,
      R"(delete it, and run once with on_gap = "reload")",
      [](const Json& document) { return document.at("reason").get<std::string>(); });
}

void StateStore::forget_dropped_slot() {
  const std::scoped_lock lock{dropped_mutex_};
  table_ ? table_->remove(kDroppedItem) : remove_file(directory_.path() / kDroppedItem);
  dropped_.reset();
}

}  // namespace tidemark
