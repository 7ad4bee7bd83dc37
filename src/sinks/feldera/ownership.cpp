#include "sinks/feldera/ownership.h"

#include <utility>

#include "format/json_members.h"
#include "os/stored_json.h"
#include "sinks/feldera/queries.h"

namespace tidemark::feldera {
namespace {

constexpr unsigned kOwnershipFormat = 1;

// Each member of an event is a record.
std::uint64_t records_in(std::string_view events) {
  std::uint64_t records = 0;
  for (const std::string_view event : split_json(events)) records += split_json(event).size() / 2;
  return records;
}

}  // namespace

Ownership::Ownership(std::string url, const SinkContext& context)
    : url_{std::move(url)}, store_{context.notes}, setting_{context.shared} {
  reload();
}

void Ownership::reload() {
  const std::optional<std::string> text = store_.load();
  if (!text) return;
  stored::parse(*text, store_.place, kOwnershipFormat,
                "delete it, and set shared = true in the sink if others write to its tables",
                [this](const stored::Json& document) {
                  for (const auto& [name, note] : document.at("tables").items())
                    notes_[name] = {note.at("held_rows_first"),
                                    note.at("fed_in"),
                                    note.at("fed_at"),
                                    note.value("has_other_writer", false),
                                    note.value("strayed_in", ""),
                                    note.value("columns", FedColumns{})};
                });
  saved_ = notes_;
  had_notes_ = true;
}

void Ownership::survey(Api& api, const InputTable& table, bool is_new) {
  Note& note = notes_[table.name.text];
  if (!had_notes_ && !is_new) note.fed_in = api.incarnation();
  if (note.fed_in == api.incarnation()) note.fed_at = url_;
  const Stats& stats = api.latest_stats();
  const bool may_hold_ours = may_hold_our_rows(table, stats);
  if (!may_hold_ours && strays_.contains(table.name.text) && stats.http_input(table).records > 0)
    note.strayed_in = api.incarnation();
  if (setting_ == false || (!may_hold_ours && stats.http_input(table).records == 0))
    note.has_other_writer = false;
  note.has_other_writer = note.has_other_writer || shows_other_writer(table, stats);
  if (may_hold_ours) return;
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
                    {"fed_at", note.fed_at},
                    {"has_other_writer", note.has_other_writer},
                    {"strayed_in", note.strayed_in},
                    {"columns", note.columns}};
  }
  store_.save(stored::text_of(kOwnershipFormat, {{"tables", tables}}));
  saved_ = notes_;
}

void Ownership::plan_columns(const SinkTable& table, const InputTable& target) {
  const std::string& name = target.name.text;
  planned_columns_[name] = fed_columns(table, target, notes_[name].columns);
}

void Ownership::save_planned_columns() {
  for (const auto& [name, columns] : planned_columns_) notes_[name].columns = columns;
  save();
}

void Ownership::feed(Api& api, const InputTable& table, std::string_view events,
                     const std::function<void()>& send) {
  Note& note = notes_[table.name.text];
  if (note.fed_in == api.incarnation()) {
    send();
    return;
  }
  const auto tell_other_writer = [&] {
    if (note.has_other_writer && api.latest_stats().http_input(table).endpoints < 2)
      api.add_endpoint(table);
  };
  watch(table, api.stats());
  tell_other_writer();
  const std::uint64_t expected = api.latest_stats().http_input(table).records + records_in(events);
  note.fed_in = api.incarnation();
  note.fed_at = url_;
  save();
  send();
  // Of two that begin at the same moment, at least one sees the other's records now.
  if (note.has_other_writer || api.stats().http_input(table).records <= expected) return;
  note.has_other_writer = true;
  tell_other_writer();
  save();
}

void Ownership::watch(const InputTable& table, const Stats& stats) {
  if (!shows_other_writer(table, stats)) return;
  if (!std::exchange(notes_[table.name.text].has_other_writer, true)) save();
}

bool Ownership::shows_other_writer(const InputTable& table, const Stats& stats) const {
  const HttpInput input = stats.http_input(table);
  if (input.endpoints > 1) return true;
  return input.records > 0 && !may_hold_our_rows(table, stats) &&
         notes_.at(table.name.text).strayed_in != stats.incarnation;
}

std::optional<std::string_view> Ownership::why_shared(const InputTable& table,
                                                      const Stats& stats) const {
  if (setting_ == false) return std::nullopt;
  if (setting_ == true) return "the sink has shared = true";
  if (table.has_connectors) return "the program gives it an input connector";
  const auto found = notes_.find(table.name.text);
  const Note note = found == notes_.end() ? Note{} : found->second;
  if (note.held_rows_first) return "it held rows before this pipeline's first load";
  if (note.has_other_writer || shows_other_writer(table, stats))
    return "another writer has fed it over HTTP";
  return std::nullopt;
}

bool Ownership::may_hold_our_rows(const InputTable& table, const Stats& stats) const {
  const auto note = notes_.find(table.name.text);
  if (note == notes_.end()) return true;
  return note->second.fed_in == stats.incarnation ||
         (note->second.fed_at == url_ && stats.resumed_from_checkpoint);
}

}  // namespace tidemark::feldera
