#include "sources/lookalikes/lookalikes.h"

#include <algorithm>

#include "config/shape_plan.h"
#include "os/stored_json.h"
#include "sources/lookalikes/likeness.h"

namespace tidemark {
namespace {

using stored::Json;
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

// A table that is older than the pipeline is taken for a copy only if its name says so too.
bool may_be_copy(const Table& table, Arrival arrival, const Table& other) {
  return arrival == Arrival::Copied ||
         ((arrival == Arrival::New || has_name_of_copy(table.name, other.name)) &&
          looks_like_copy(table, other));
}

bool is_listed_by_name(const Config& config, const Table& table) {
  return std::ranges::any_of(config.source.tables, [&](const TablePattern& pattern) {
    return pattern.exact() == table.name;
  });
}

// A copy of a copy has that one's originals too.
void adopt_if_copy(const Config& config, const Table& other, Arrival arrival, Table& table) {
  if (!may_be_copy(table, arrival, other)) return;
  adopt_if_it_hides(config, as_original_of(table, other), table);
  for (const Original& original : other.originals) adopt_if_it_hides(config, original, table);
}

// The user has written the rules for a table that is listed by name, so that can only be the copy
// of one whose name it has taken.
void compare_newcomer(const Config& config, const std::vector<std::shared_ptr<const Table>*>& all,
                      Arrival arrival, std::shared_ptr<const Table>& shape) {
  const auto marked = std::make_shared<Table>(*shape);
  const bool has_own_rules = arrival != Arrival::Copied && is_listed_by_name(config, *shape);
  for (const std::shared_ptr<const Table>* const entry : all) {
    const Table& other = **entry;
    if (entry != &shape && (!has_own_rules || other.other_names.contains(shape->name)))
      adopt_if_copy(config, other, arrival, *marked);
  }
  if (!marked->originals.empty()) shape = marked;
}

// A table that has taken another's name may be its copy. Even if not, it may lack the columns that
// the rules hid there. Keeping the other as its original shows, once the source has forgotten that
// table, that those names are no mistakes.
void compare_successor(const Config& config, const Table& predecessor,
                       std::shared_ptr<const Table>& shape) {
  const bool has_rule = std::ranges::any_of(config.sinks, [&](const SinkConfig& sink) {
    return names_a_column(sink.shape, predecessor);
  });
  const bool has_more = std::ranges::any_of(
      predecessor.columns, [&](const Column& column) { return !shape->find(column.name); });
  if (!has_more) return;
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
  if (std::ranges::none_of(config.sinks, [](const SinkConfig& sink) {
        return std::ranges::any_of(sink.shape, &ShapeRule::follows_renames);
      }))
    return;
  const OriginalsByCopy recorded = recorded_originals(memory);
  for (std::shared_ptr<const Table>* const shape : shapes) recall(recorded, *shape);
  for (std::shared_ptr<const Table>* const shape : shapes) {
    const Arrival arrival = arrival_of(**shape);
    if (arrival == Arrival::Copied || arrival == Arrival::New || memory.record.empty())
      compare_newcomer(config, shapes, arrival, *shape);
  }
  for (const auto& predecessor : replaced) {
    for (std::shared_ptr<const Table>* const shape : shapes) {
      if ((*shape)->name == predecessor->name) compare_successor(config, *predecessor, *shape);
    }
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

}  // namespace tidemark
