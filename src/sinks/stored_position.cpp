#include "sinks/stored_position.h"

#include "os/stored_json.h"

namespace tidemark {
namespace {

constexpr unsigned kPositionFormat = 1;

}  // namespace

StoredPosition StoredPosition::parse(std::string_view text, const std::string& place,
                                     std::string_view fix) {
  return stored::parse(text, place, kPositionFormat, fix, [](const stored::Json& document) {
    return StoredPosition{stored::epoch_from(document.at("epoch")),
                          stored::parsed<Position>(document.at("position"))};
  });
}

std::string StoredPosition::text() const {
  return stored::Json{{"format", kPositionFormat},
                      {"epoch", stored::epoch_json(epoch)},
                      {"position", stored::spelled(position)}}
      .dump();
}

bool StoredPosition::enter(const Epoch& next) {
  if (epoch == next) return false;
  *this = {next, std::nullopt};
  return true;
}

}  // namespace tidemark
