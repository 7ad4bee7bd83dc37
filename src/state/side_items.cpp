#include "state/side_items.h"

#include "core/digest.h"
#include "core/text.h"
#include "os/stored_json.h"
#include "sinks/sink.h"

namespace tidemark {
namespace {

constexpr unsigned kSideFormat = 1;
constexpr const char* kDroppedItem = "dropped.json";

std::string sent_through_item(const std::string& sink) {
  return fmt::format("horizon-{}.json", percent_encode(sink));
}

Notes notes_in(Items& items, const std::vector<std::string>& names) {
  std::string place = items.place(names.front());
  if (names.size() > 1) place += fmt::format(" (or its copy {})", names.back());
  return {.place = place,
          .load = [&items, names]() -> std::optional<std::string> {
            for (const std::string& name : names) {
              if (auto item = items.read(name)) return std::move(item->text);
            }
            return std::nullopt;
          },
          .save =
              [&items, names](const std::string& text) {
                for (const std::string& name : names) items.write(name, text);
              }};
}

}  // namespace

Notes source_notes(Items& items) { return notes_in(items, {kSourceNotesItem}); }

Notes key_notes(Items& items) { return notes_in(items, {"keys.json"}); }

Notes sink_notes(Items& items, const SinkConfig& sink) {
  return notes_in(items, sink_notes_items(sink));
}

Notes route_notes(Items& items, const SinkConfig& sink) {
  return notes_in(items, {fmt::format("routes-{}.json", percent_encode(sink.name))});
}

// A mirror's notes guard other writers' rows, so they are kept under both its destination and its
// name, and survive a change of either.
std::vector<std::string> sink_notes_items(const SinkConfig& sink) {
  std::vector<std::string> names;
  if (sink.sink->capabilities().mirrors_tables)
    names.push_back(
        fmt::format("notes-@{}.json", hex(sha256(sink.sink->destination()).substr(0, 8))));
  names.push_back(fmt::format("notes-{}.json", percent_encode(sink.name)));
  return names;
}

SourceMemory source_memory(const State& state, Items& items) {
  SourceMemory memory{.record = state.source,
                      .released = state.released,
                      .last_read = state.last_read,
                      .furthest_seen = state.released.value_or(Checkpoint{}).offset,
                      .knows_all_sent = state.outlives_failover,
                      .oldest_needed = state.released.value_or(Checkpoint{}).offset,
                      .notes = source_notes(items),
                      .key_notes = key_notes(items)};
  if (state.source.empty())
    memory.kept_lookalikes = items.read(kKeptLookalikesItem).value_or(Items::Item{}).text;
  for (const auto& [name, sink] : state.sinks) {
    // Its offsets may be of the history before the gap.
    const bool is_of_this_history = sink.lane.stream_break != LaneRecord::Break::Gap;
    memory.furthest_seen = std::max(memory.furthest_seen, sink.lane.cursor.value_or(Lsn{}));
    memory.oldest_needed =
        std::min(memory.oldest_needed,
                 sink.lane.former_cursor ? Lsn{} : sink.lane.cursor.value_or(Lsn::never()));
    for (const auto& [table, copy] : sink.tables) {
      memory.delivered_tables.insert(table);
      if (is_of_this_history)
        memory.furthest_seen = std::max(memory.furthest_seen, copy.copied_at.value_or(Lsn{}));
    }
  }
  return memory;
}

Lsn read_sent_through(const Items& items, const std::string& sink, const Epoch& epoch) {
  const auto item = items.read(sent_through_item(sink));
  if (!item) return {};
  return stored::parse(item->text, items.place(sent_through_item(sink)), kSideFormat,
                       "delete it; the sink's readers may then see the next replay",
                       [&](const stored::Json& document) {
                         const Lsn commit =
                             stored::parsed<Lsn>(document.at("commit_lsn")).value_or(Lsn{});
                         return stored::epoch_from(document.at("epoch")) == epoch ? commit : Lsn{};
                       });
}

void save_sent_through(Items& items, const std::string& sink, const Epoch& epoch, Lsn commit) {
  items.write(sent_through_item(sink),
              stored::text_of(kSideFormat, {{"epoch", stored::epoch_json(epoch)},
                                            {"commit_lsn", commit.text()}}));
}

std::optional<std::string> read_dropped_slot(const Items& items) {
  const auto item = items.read(kDroppedItem);
  if (!item) return std::nullopt;
  return stored::parse(
      item->text, items.place(kDroppedItem), kSideFormat,
      R"(delete it, and run once with on_gap = "reload")",
      [](const stored::Json& document) { return document.at("reason").get<std::string>(); });
}

void save_dropped_slot(Items& items, const std::string& reason) {
  items.write(kDroppedItem, stored::text_of(kSideFormat, {{"reason", reason}}));
}

void forget_dropped_slot(Items& items) { items.discard(kDroppedItem); }

bool is_state_item(std::string_view name) {
  const auto starts_it = [name](std::string_view prefix) { return name.starts_with(prefix); };
  return name.ends_with(".json") &&
         std::ranges::any_of(std::array{"state.", "progress.", "changes-", "horizon-", "notes-",
                                        "routes-", "dropped.", "columns.", "keys.", "lookalikes."},
                             starts_it);
}

}  // namespace tidemark
