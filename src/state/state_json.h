#pragma once

#include "os/stored_json.h"
#include "state/state.h"

// The fields of the state's items. Decoding throws what stored::parse catches.
namespace tidemark {

stored::Json encode_state(const State& state);
// Of format 1 or 2.
State decode_state(const stored::Json& document);

// What is released, every lane's record, and those copies.
stored::Json encode_changes(const State& state, const std::set<CopyName>& copies);
void apply_changes(const stored::Json& document, State& state);

}  // namespace tidemark
