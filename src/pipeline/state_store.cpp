#include "pipeline/state_store.h"

#include "core/text.h"
#include "os/stored_json.h"
#include "pipeline/state_json.h"

namespace tidemark {
namespace {

namespace fs = std::filesystem;
using stored::Json;

constexpr unsigned kFormat = 1;
constexpr unsigned kHorizonFormat = 1;
constexpr const char* kHorizonPrefix = "horizon-";

}  // namespace

StateStore::StateStore(const fs::path& directory)
    : directory_{lock_directory(directory, "stop it first, or give this pipeline another name")},
      file_{directory / "state.json"} {}

std::optional<State> StateStore::peek(const fs::path& directory) {
  return stored::read(directory / "state.json", kFormat,
                      "restore this state file, or delete it to have every table loaded again",
                      decode_state);
}

std::optional<State> StateStore::load() const { return peek(directory_.path()); }

void StateStore::save(const State& state) const {
  stored::write(file_, kFormat, encode_state(state));
}

void StateStore::remove() const {
  for (const fs::directory_entry& entry : fs::directory_iterator{directory_.path()}) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kHorizonPrefix) || name.starts_with("repair-") || name == "verify.json" ||
        name == "control.sock")
      remove_file(entry.path());
  }
  remove_file(fs::path{file_} += ".tmp");
  remove_file(file_);
  // The directory stays if the user keeps something else in it.
  std::error_code ignored;
  fs::remove(directory_.path(), ignored);
}

Lsn StateStore::load_horizon(const std::string& sink, const Epoch& epoch) const {
  const auto decode_horizon = [&](const Json& document) {
    const Lsn horizon = stored::parsed<Lsn>(document.at("commit_lsn")).value_or(Lsn{});
    return stored::epoch_from(document.at("epoch")) == epoch ? horizon : Lsn{};
  };
  return stored::read(horizon_file(sink), kHorizonFormat,
                      "delete it; the sink's readers may then see the next replay", decode_horizon)
      .value_or(Lsn{});
}

void StateStore::save_horizon(const std::string& sink, const Epoch& epoch, Lsn horizon) const {
  stored::write(horizon_file(sink), kHorizonFormat,
                {{"epoch", stored::epoch_json(epoch)}, {"commit_lsn", horizon.text()}});
}

fs::path StateStore::horizon_file(const std::string& sink) const {
  return directory_.path() / fmt::format("{}{}.json", kHorizonPrefix, percent_encode(sink));
}

}  // namespace tidemark
