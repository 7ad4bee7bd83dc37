#include "sinks/file/manifest.h"

#include "os/stored_json.h"

namespace tidemark {
namespace {

using stored::Json;
using StoredSegment = std::uint32_t;

constexpr unsigned kFormat = 1;
constexpr const char* kFileName = "manifest.json";

// A cursor holds the log id between dashes, so the id must have none.
std::string log_id_from(const Json& value) {
  auto id = value.get<std::string>();
  if (id.empty() || id.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw std::invalid_argument{"log_id is not hexadecimal"};
  }
  return id;
}

Manifest decode(const Json& document) {
  const Json& epoch = document.at("epoch");
  const Json size = document.value("size_before", Json{});
  return {.pipeline = document.at("pipeline").get<std::string>(),
          .log_id = log_id_from(document.at("log_id")),
          .epoch = epoch.is_null() ? std::nullopt : std::optional{stored::epoch_from(epoch)},
          .segment = stored::whole_number<StoredSegment>(document.at("segment")),
          .position_before = stored::parsed<Position>(document.at("position_before")),
          .size_before = size.is_null() ? std::nullopt
                                        : std::optional{stored::whole_number<std::uint64_t>(size)}};
}

}  // namespace

std::optional<Manifest> read_manifest(const std::filesystem::path& directory) {
  return stored::read(directory / kFileName, kFormat,
                      "restore it from a backup, or move the whole directory away to have the "
                      "tables loaded into a new log",
                      decode);
}

void write_manifest(const std::filesystem::path& directory, const Manifest& manifest) {
  if (manifest.segment > std::numeric_limits<StoredSegment>::max()) {
    throw StopError{fmt::format("the log in {} has run out of segment numbers", directory.string()),
                    "move the whole directory away to have the tables loaded into a new log"};
  }
  stored::write(
      directory / kFileName, kFormat,
      {{"pipeline", manifest.pipeline},
       {"log_id", manifest.log_id},
       {"epoch", manifest.epoch ? stored::epoch_json(*manifest.epoch) : Json(nullptr)},
       {"segment", manifest.segment},
       {"position_before", stored::spelled(manifest.position_before)},
       {"size_before", manifest.size_before ? Json(*manifest.size_before) : Json(nullptr)}});
}

}  // namespace tidemark
