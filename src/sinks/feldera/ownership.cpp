#include "sinks/feldera/ownership.h"

#include <utility>

#include "os/stored_json.h"
#include "sinks/feldera/queries.h"

namespace tidemark::feldera {
namespace {

constexpr unsigned kOwnershipFormat = 1;

}  // namespace

Ownership::Ownership(std::filesystem::path path, const SinkContext& context)
    : path_{std::move(path)}, setting_{context.shared}, has_standbys_{context.has_standbys} {
  const std::optional<std::string> text = read_file(path_);
  if (!text) return;
  stored::parse(*text, path_.string(), kOwnershipFormat,
                "delete it, and set shared = true in the sink if others write to its tables",
                [this](const stored::Json& document) {
                  for (const auto& [name, note] : document.at("tables").items())
                    notes_[name] = {note.at("held_rows_first"), note.at("fed_in")};
                });
  saved_ = notes_;
}

void Ownership::survey(Api& api, const InputTable& table, bool is_new) {
  const auto [entry, has_no_note] = notes_.try_emplace(table.name.text);
  Note& note = entry->second;
  if (is_new && note.fed_in.empty()) {
    note.held_rows_first = table.is_queryable() && count_rows(api, table) > 0;
  } else if (has_no_note) {
    note.fed_in = api.incarnation();
  }
}

void Ownership::save() {
  if (notes_ == saved_) return;
  stored::Json tables = stored::Json::object();
  for (const auto& [name, note] : notes_)
    tables[name] = {{"held_rows_first", note.held_rows_first}, {"fed_in", note.fed_in}};
  make_directories(path_.parent_path());
  stored::write(path_, kOwnershipFormat, {{"tables", tables}});
  saved_ = notes_;
}

void Ownership::note_feeding(const InputTable& table, const std::string& incarnation) {
  std::string& fed_in = notes_[table.name.text].fed_in;
  if (fed_in == incarnation) return;
  fed_in = incarnation;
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
  if (has_standbys_ || note == notes_.end()) return true;
  const std::string& fed_in = note->second.fed_in;
  return fed_in == stats.incarnation || (!fed_in.empty() && stats.resumed_from_checkpoint);
}

}  // namespace tidemark::feldera
