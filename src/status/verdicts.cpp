#include "status/verdicts.h"

#include <fcntl.h>

#include <thread>

#include "os/stored_json.h"

namespace tidemark {
namespace {

constexpr unsigned kVerdictsFormat = 1;

std::map<CopyName, Verdict> decode_verdicts(const stored::Json& document) {
  std::map<CopyName, Verdict> verdicts;
  for (const stored::Json& entry : document.at("copies")) {
    const auto number = [&](const char* name) {
      return stored::whole_number<std::uint64_t>(entry.at(name));
    };
    verdicts[{entry.at("sink"), {entry.at("schema"), entry.at("table")}}] = {
        Timestamp{std::chrono::microseconds{number("time")}},
        entry.at("version"),
        number("rows"),
        number("missing"),
        number("extra"),
        number("different"),
        entry.at("repaired")};
  }
  return verdicts;
}

}  // namespace

std::filesystem::path verdicts_file(const std::filesystem::path& state_dir) {
  return state_dir / "verdicts.json";
}

std::map<CopyName, Verdict> read_verdicts(const std::filesystem::path& state_dir) {
  return stored::read(verdicts_file(state_dir), kVerdictsFormat, "delete it, and run verify again",
                      decode_verdicts)
      .value_or(std::map<CopyName, Verdict>{});
}

void record_verdicts(const std::filesystem::path& state_dir, std::map<CopyName, Verdict> verdicts) {
  const File lock{state_dir / "verdicts.lock", O_RDONLY | O_CREAT};
  while (!lock.try_lock()) std::this_thread::sleep_for(std::chrono::milliseconds{10});
  verdicts.merge(read_verdicts(state_dir));
  stored::Json copies = stored::Json::array();
  for (const auto& [name, verdict] : verdicts) {
    copies.push_back({{"sink", name.first},
                      {"schema", name.second.schema},
                      {"table", name.second.table},
                      {"time", verdict.time.time_since_epoch().count()},
                      {"version", verdict.version},
                      {"rows", verdict.rows},
                      {"missing", verdict.missing},
                      {"extra", verdict.extra},
                      {"different", verdict.different},
                      {"repaired", verdict.repaired}});
  }
  stored::write(verdicts_file(state_dir), kVerdictsFormat, {{"copies", std::move(copies)}});
}

}  // namespace tidemark
