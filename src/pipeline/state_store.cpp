#include "pipeline/state_store.h"

#include "core/text.h"
#include "os/stored_json.h"

namespace tidemark {
namespace {

namespace fs = std::filesystem;
using stored::Json;
using stored::whole_number;

constexpr unsigned kFormat = 1;
constexpr unsigned kHorizonFormat = 1;
constexpr const char* kHorizonPrefix = "horizon-";

Json encode(const std::string& name, const SinkRecord& sink) {
  Json tables = Json::array();
  for (const auto& [table, record] : sink.tables) {
    tables.push_back({{"schema", table.schema},
                      {"table", table.table},
                      {"oid", record.oid},
                      {"listing", record.listing},
                      {"rename", record.rename},
                      {"variant", record.variant},
                      {"rules", record.rules},
                      {"hidden", record.hidden},
                      {"left_out", record.left_out},
                      {"load_due", record.load_due},
                      {"loaded_at", stored::spelled(record.loaded_at)}});
  }
  return {{"name", name},
          {"incarnation", sink.incarnation},
          {"position", stored::spelled(sink.position)},
          {"tables", std::move(tables)}};
}

const Json::array_t& elements(const Json& list) { return list.get_ref<const Json::array_t&>(); }

SinkRecord decode_sink(const Json& sink) {
  SinkRecord record{.incarnation = sink.at("incarnation").get<std::string>(),
                    .position = stored::parsed<Position>(sink.at("position"))};
  for (const Json& table : elements(sink.at("tables"))) {
    record.tables[{table.at("schema").get<std::string>(), table.at("table").get<std::string>()}] = {
        .oid = whole_number<Oid>(table.at("oid")),
        .listing = whole_number<std::uint64_t>(table.at("listing")),
        .rename = table.at("rename").get<std::string>(),
        // These three may be absent.
        .variant = table.value("variant", ""),
        .rules = table.value("rules", ""),
        .hidden = table.value("hidden", std::set<int>{}),
        .left_out = table.at("left_out").get<bool>(),
        .load_due = table.at("load_due").get<bool>(),
        .loaded_at = stored::parsed<Lsn>(table.at("loaded_at"))};
  }
  return record;
}

State decode(const Json& document) {
  State state{.server = {document.at("system_id").get<std::string>(),
                         whole_number<Oid>(document.at("database"))},
              .timeline = whole_number<std::uint32_t>(document.at("timeline")),
              .slot = document.at("slot").get<std::string>(),
              .publication = whole_number<Oid>(document.at("publication")),
              .epoch = stored::epoch_from(document.at("epoch")),
              .offered = stored::parsed<Lsn>(document.at("offered"))};
  for (const Json& sink : elements(document.at("sinks"))) {
    state.sinks[sink.at("name").get<std::string>()] = decode_sink(sink);
  }
  return state;
}

}  // namespace

StateStore::StateStore(const fs::path& directory)
    : directory_{lock_directory(directory, "stop it first, or give this pipeline another name")},
      file_{directory / "state.json"} {}

std::optional<State> StateStore::load() const {
  return stored::read(file_, kFormat,
                      "restore this state file, or delete it to have every table loaded again",
                      decode);
}

void StateStore::save(const State& state) const {
  Json sinks = Json::array();
  for (const auto& [name, sink] : state.sinks) sinks.push_back(encode(name, sink));
  stored::write(file_, kFormat,
                {{"system_id", state.server.system_id},
                 {"database", state.server.database},
                 {"timeline", state.timeline},
                 {"slot", state.slot},
                 {"publication", state.publication},
                 {"epoch", stored::epoch_json(state.epoch)},
                 {"offered", stored::spelled(state.offered)},
                 {"sinks", std::move(sinks)}});
}

void StateStore::remove() const {
  for (const fs::directory_entry& entry : fs::directory_iterator{directory_.path()}) {
    if (entry.path().filename().string().starts_with(kHorizonPrefix)) remove_file(entry.path());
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
