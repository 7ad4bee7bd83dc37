#include "os/stored_json.h"

#include "os/json_depth.h"

namespace tidemark::stored {

Json parse_shallow(std::string_view text) {
  if (find_too_deep_json(text)) {
    throw std::invalid_argument{fmt::format("it is nested more than {} deep", kDeepestJson)};
  }
  return Json::parse(text);
}

}  // namespace tidemark::stored
