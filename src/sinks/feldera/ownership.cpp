#include "sinks/feldera/ownership.h"

#include <utility>

#include "os/stored_json.h"
#include "sinks/feldera/queries.h"

namespace tidemark::feldera {
namespace {

constexpr unsigned kOwnershipFormat = 1;

}  // namespace

Ownership::Ownership(std::string url, const SinkContext& context)
    : url_{std::move(url)}, store_{context.notes}, setting_{context.shared} {
  const std::optional<std::string> text = store_.load();
  if (!text) return;
  stored::parse(*text, store_.place, kOwnershipFormat,
                "delete it, and set shared = true in the sink if others write to its tables",
                [this](const stored::Json& document) {
                  for (const auto& [name, note] : document.at("tables").items())
                    notes_[name] = {note.at("held_rows_first"), note.at("fed_in"),
                                    note.at("fed_at")};
                });
  saved_ = notes_;
  had_notes_ = true;
}

void Ownership::survey(Api& api, const InputTable& table, bool is_new) {
  Note& note = notes_[table.name.text];
  if (!had_notes_ && !is_new) note.fed_in = api.incarnation();
  if (note.fed_in == api.incarnation()) note.fed_at = url_;
  if (may_hold_our_rows(table, api.latest_stats())) return;
  // A request can land in a restarted pipeline before the restart is noticed, so rows in a table
  // that we had to ourselves are no sign of another writer.
  if (!is_new && note.fed_at == url_ && !note.held_rows_first) return;
  note.held_rows_first = table.is_queryable() && count_rows(api, table) > 0;
}

void Ownership::save() {
  if (notes_ == saved_) return;
  stored::Json tables = stored::Json::object();
  for (const auto& [name, note] : notes_) {
    tables[name] = {{"held_rows_first", note.held_rows_first},
                    {"fed_in", note.fed_in},
                    {"fed_at", note.fed_at}};
  }
  store_.save(stored::text_of(kOwnershipFormat, {{"tables", tables}}));
  saved_ = notes_;
}

void Ownership::note_feeding(const InputTable& table, const std::string& incarnation) {
  Note& note = notes_[table.name.text];
  if (note.fed_in == incarnation) return;
  note.fed_in = incarnation;
  note.fed_at = url_;
  save();
}

std::optional<std::string_view> Ownership::why_shared(const InputTable& table) const {
  if (setting_ == false) return std::nullopt;
  if (setting_ == true) return "the sink has shared = true";
  if (table.has_connectors) return "the program gives it an input connector";
  const auto note = notes_.find(table.name.text);
  if (note == notes_.end() || !note->second.held_rows_first) return std::nullopt;
  return "it held rows before this pipeline's first load";
}

bool Ownership::may_hold_our_rows(const InputTable& table, const Stats& stats) const {
  const auto note = notes_.find(table.name.text);
  if (note == notes_.end()) return true;
  return note->second.fed_in == stats.incarnation ||
         (note->second.fed_at == url_ && stats.resumed_from_checkpoint);
}

}  // namespace tidemark::feldera
