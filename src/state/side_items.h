#pragma once

#include <memory>

#include "config/config.h"
#include "core/notes.h"
#include "state/items.h"
#include "state/state.h"

// The small items that are kept beside the state, and saved on their own.
namespace tidemark {

inline constexpr const char* kSourceNotesItem = "columns.json";
inline constexpr const char* kKeptLookalikesItem = "lookalikes.json";

// `items` must outlive the Notes that these return.
Notes source_notes(Items& items);
Notes key_notes(Items& items);
Notes sink_notes(Items& items, const SinkConfig& sink);
Notes route_notes(Items& items, const SinkConfig& sink);
// The items that hold a sink's notes, in the order in which they are tried.
std::vector<std::string> sink_notes_items(const SinkConfig& sink);

// What the state says of the source. It knows all that was sent only if no failover could undo it.
SourceMemory source_memory(const State& state, Items& items);

// For a sink that hides replays: the highest commit that it may have been sent in that epoch. It is
// written before each batch that raises it.
Lsn read_sent_through(const Items& items, const std::string& sink, const Epoch& epoch);
void save_sent_through(Items& items, const std::string& sink, const Epoch& epoch, Lsn commit);

// Why we gave the slot up ourselves, which excuses the gap.
std::optional<std::string> read_dropped_slot(const Items& items);
void save_dropped_slot(Items& items, const std::string& reason);
void forget_dropped_slot(Items& items);

// Whether a file of the state directory is one of these or a part of the state.
bool is_state_item(std::string_view name);

}  // namespace tidemark
