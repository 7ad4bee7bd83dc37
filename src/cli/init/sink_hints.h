#pragma once

#include <string_view>

namespace tidemark::init {

// What a new config says about one kind of sink.
struct SinkHints {
  std::string_view kind;
  // One sentence on what the sink does, and its page in the manual.
  std::string_view summary;
  std::string_view page;
  // Its most needed keys, in TOML. Prose follows "# ", and a key that is off follows a bare "#".
  std::string_view keys;
  // The sink holds rows by their keys, so it cannot take a table without one.
  bool needs_keys = false;
  // The sink's name for a table leaves the schema out, and cannot hold every character.
  bool has_flat_names = false;
};

const SinkHints& hints_for(std::string_view kind);

}  // namespace tidemark::init
