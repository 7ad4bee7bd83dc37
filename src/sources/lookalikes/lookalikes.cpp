#include "sources/lookalikes/lookalikes.h"

#include <algorithm>

#include "config/shape_plan.h"
#include "core/text.h"
#include "os/stored_json.h"
#include "sources/lookalikes/likeness.h"

namespace tidemark {
namespace {

using stored::Json;
using Shapes = std::vector<std::shared_ptr<const Table>*>;
using OriginalsByCopy = std::multimap<TableName, Original>;

constexpr unsigned kRecordFormat = 1;
constexpr const char* kMember = "lookalikes";

Json encode_entry(const TableName& copy, const Original& original) {
  Json entry = stored::name_json(copy);
  entry["original"] = stored::name_json(original.name);
  Json& names = entry["names"] = Json::array();
  for (const TableName& name : original.names) names.push_back(stored::name_json(name));
  entry["column_names"] = original.column_names;
  return entry;
}

OriginalsByCopy decode_entries(const Json& record) {
  OriginalsByCopy all;
  for (const Json& entry : stored::optional_field(record, kMember)) {
    Original original{stored::name_in(entry.at("original"))};
    for (const Json& name : stored::elements(entry.at("names")))
      original.names.insert(stored::name_in(name));
    entry.at("column_names").get_to(original.column_names);
    all.emplace(stored::name_in(entry), std::move(original));
  }
  return all;
}

OriginalsByCopy recorded_originals(const SourceMemory& memory) {
  if (!memory.kept_lookalikes.empty()) {
    return stored::parse(memory.kept_lookalikes, "lookalikes.json in the state", kRecordFormat,
                         "delete it, and write a rule for each copy of a table", decode_entries);
  }
  if (memory.record.find(kMember) == std::string::npos) return {};
  return stored::parse(memory.record, "the source's record in the state", kRecordFormat,
                       "restore the state from a backup", decode_entries);
}

void recall(const OriginalsByCopy& recorded, std::shared_ptr<const Table>& shape) {
  std::vector<Original> originals;
  for (const auto& [name, original] : recorded) {
    if ((name == shape->name || shape->other_names.contains(name)) &&
        std::ranges::count(originals, original) == 0)
      originals.push_back(original);
  }
  if (originals.empty()) return;
  const auto marked = std::make_shared<Table>(*shape);
  marked->originals = std::move(originals);
  shape = marked;
}

std::string what_sinks_hide(const Config& config, const Table& table) {
  std::string digests;
  for (const SinkConfig& sink : config.sinks)
    (digests += digest_of_rules(sink.shape, table)) += ' ';
  return digests;
}

// Thousands of tenants' tables may be alike, so one is kept only if it hides something more.
void adopt_if_it_hides(const Config& config, const Original& original, Table& table) {
  const std::string before = what_sinks_hide(config, table);
  table.originals.push_back(original);
  if (what_sinks_hide(config, table) == before) table.originals.pop_back();
}

bool is_listed_by_name(const Config& config, const Table& table) {
  return std::ranges::any_of(config.source.tables, [&](const TablePattern& pattern) {
    return pattern.exact() == table.name;
  });
}

// A copy of a copy has that one's originals too. A table that was known before is no migration's
// new shadow, so its own columns are not taken for renamed ones.
void adopt_if_copy(const Config& config, const Table& other, Arrival arrival, Table& table) {
  if (arrival != Arrival::Copied && !looks_like_copy(table, other)) return;
  adopt_if_it_hides(
      config, arrival == Arrival::Known ? as_original(other) : as_original_of(table, other), table);
  for (const Original& original : other.originals) adopt_if_it_hides(config, original, table);
}

// The user has written the rules for a table that is listed by name, so that can only be the copy
// of one whose name it has taken.
void compare(const Config& config, const Shapes& others, Arrival arrival,
             std::shared_ptr<const Table>& shape) {
  if (others.empty()) return;
  const auto marked = std::make_shared<Table>(*shape);
  const bool has_own_rules = arrival != Arrival::Copied && is_listed_by_name(config, *shape);
  for (const std::shared_ptr<const Table>* const entry : others) {
    const Table& other = **entry;
    if (entry != &shape && (!has_own_rules || other.other_names.contains(shape->name)))
      adopt_if_copy(config, other, arrival, *marked);
  }
  if (!marked->originals.empty()) shape = marked;
}

// A table that is not new is taken for a copy only of one that it is named after. `names` has
// those of `all` in lower case, since thousands of tables make millions of pairs at every survey.
Shapes name_givers(const Shapes& all, const std::vector<std::string>& names, std::size_t place) {
  const Table& table = **all[place];
  Shapes givers;
  for (std::size_t i = 0; i < all.size(); ++i) {
    // Its last letter may be a plural's.
    const std::string_view stem = std::string_view{names[i]}.substr(0, names[i].size() - 1);
    if (names[place].find(stem) != std::string::npos &&
        has_name_of_copy(table.name, (*all[i])->name) &&
        std::ranges::count(table.originals, (*all[i])->name, &Original::name) == 0)
      givers.push_back(all[i]);
  }
  return givers;
}

// A table that has taken another's name may be its copy. Even if not, it may lack the columns that
// the rules hid there. Keeping the other as its original shows, once the source has forgotten that
// table, that those names are no mistakes.
void compare_successor(const Config& config, const Table& predecessor,
                       std::shared_ptr<const Table>& shape) {
  const auto is_kept = [&](const Column& column) { return shape->find(column.name).has_value(); };
  if (std::ranges::all_of(predecessor.columns, is_kept)) return;
  const bool has_rule = std::ranges::any_of(config.sinks, [&](const SinkConfig& sink) {
    return names_a_column(sink.shape, predecessor);
  });
  const auto marked = std::make_shared<Table>(*shape);
  adopt_if_copy(config, predecessor, Arrival::New, *marked);
  Original original = as_original(predecessor);
  if (has_rule && std::ranges::count(marked->originals, original) == 0)
    marked->originals.push_back(std::move(original));
  if (!marked->originals.empty()) shape = marked;
}

}  // namespace

void find_originals(const Config& config, const SourceMemory& memory,
                    const std::vector<std::shared_ptr<const Table>*>& shapes,
                    const std::vector<std::shared_ptr<const Table>>& replaced,
                    const std::function<Arrival(const Table&)>& arrival_of) {
  // Even with no rule, since the sink that has them may come back.
  const OriginalsByCopy recorded = recorded_originals(memory);
  for (std::shared_ptr<const Table>* const shape : shapes) recall(recorded, *shape);
  if (std::ranges::none_of(config.sinks, [](const SinkConfig& sink) {
        return std::ranges::any_of(sink.shape, &ShapeRule::follows_renames);
      }))
    return;
  std::vector<std::string> names(shapes.size());
  std::ranges::transform(shapes, names.begin(),
                         [](const auto* shape) { return ascii_lower((*shape)->name.table); });
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Arrival arrival = arrival_of(**shapes[i]);
    if (arrival == Arrival::Known) {
      compare(config, name_givers(shapes, names, i), memory.record.empty() ? Arrival::New : arrival,
              *shapes[i]);
    } else {
      compare(config, shapes, arrival, *shapes[i]);
    }
  }
  for (const auto& predecessor : replaced) {
    for (std::shared_ptr<const Table>* const shape : shapes) {
      if ((*shape)->name == predecessor->name) compare_successor(config, *predecessor, *shape);
    }
  }
}

void find_former_originals(const Config& config, const SourceMemory& memory,
                           const std::vector<std::shared_ptr<const Table>*>& shapes,
                           std::vector<std::shared_ptr<const Table>> former) {
  if (former.empty()) return;
  const OriginalsByCopy recorded = recorded_originals(memory);
  std::map<TableName, std::shared_ptr<const Table>*> by_name;
  for (std::shared_ptr<const Table>& table : former) {
    recall(recorded, table);
    by_name[table->name] = &table;
  }
  for (std::shared_ptr<const Table>* const shape : shapes) {
    // A table that lacks a column of its namesake may have taken that name from it.
    const auto is_kept = [&](const Column& column) {
      return (*shape)->find(column.name).has_value();
    };
    const auto namesake = by_name.find((*shape)->name);
    if (namesake != by_name.end() && std::ranges::all_of((*namesake->second)->columns, is_kept))
      continue;
    Shapes others;
    for (const auto& [name, table] : by_name) {
      if (name != (*shape)->name) others.push_back(table);
    }
    compare(config, others, Arrival::New, *shape);
  }
}

std::string with_originals(std::string record, const std::vector<SurveyedTable>& tables) {
  Json entries = Json::array();
  for (const SurveyedTable& table : tables) {
    for (const Original& original : table.shape->originals)
      entries.push_back(encode_entry(table.shape->name, original));
  }
  if (entries.empty()) return record;
  Json document = Json::parse(record);
  document[kMember] = std::move(entries);
  return document.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string lookalikes_to_keep(const SourceMemory& memory) {
  const Json record = Json::parse(memory.record, nullptr, false);
  if (!record.contains(kMember)) return memory.kept_lookalikes;
  return stored::text_of(kRecordFormat, {{kMember, record.at(kMember)}});
}

}  // namespace tidemark
