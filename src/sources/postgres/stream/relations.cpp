#include "sources/postgres/stream/relations.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "os/log.h"
#include "pgwire/wire_reader.h"
#include "sources/postgres/stream/witness.h"

namespace tidemark::postgres {
namespace {

using pgoutput::OldTuple;

std::size_t index_of(const std::vector<Column>& columns, std::string_view name) {
  return static_cast<std::size_t>(std::ranges::find(columns, name, &Column::name) -
                                  columns.begin());
}

// A partition may order its columns differently from its parent, whose order loads use.
std::vector<std::size_t> parent_order(const pgoutput::Relation& partition, const Table& parent) {
  std::vector<std::size_t> order(partition.attributes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t wire) {
    return std::pair{index_of(parent.columns, partition.attributes[wire].name), wire};
  });
  if (std::ranges::is_sorted(order)) order.clear();
  return order;
}

std::span<Value> arranged(std::span<Value> row, const Table& shape,
                          const std::vector<std::size_t>& wire_order, std::vector<Value>& storage) {
  if (row.size() != shape.columns.size()) {
    throw ProtocolError{fmt::format("a row of {} has {} columns, and its Relation message had {}",
                                    shape.name.text(), row.size(), shape.columns.size())};
  }
  if (wire_order.empty()) return row;
  storage.clear();
  for (const std::size_t wire : wire_order) storage.push_back(row[wire]);
  return storage;
}

// Columns that were not logged arrive as null, and logged key columns never are. So unless the row
// is known to be whole, only its values can be believed.
void mark_unsent(std::span<Value> old_row, bool whole) {
  for (Value& value : old_row) {
    if (whole ? !value.is_known() : !value.has_text()) value = Value{Value::Kind::Absent};
  }
}

void fill_unchanged(std::span<Value> new_row, Row old_row) {
  for (std::size_t i = 0; i < new_row.size(); ++i) {
    if (new_row[i].kind() == Value::Kind::Unchanged && old_row[i].has_text()) {
      new_row[i] = old_row[i];
    }
  }
}

std::vector<SentColumn> sent_columns(const pgoutput::Relation& relation) {
  std::vector<SentColumn> columns;
  columns.reserve(relation.attributes.size());
  for (const auto& attribute : relation.attributes)
    columns.push_back({std::string{attribute.name}, attribute.type});
  return columns;
}

void copy_constraints(const Table& from, Table& to) {
  for (Column& column : to.columns) {
    const auto same = from.find(column.name);
    if (!same) continue;
    column.nullable = from.columns[*same].nullable;
    column.is_generated = from.columns[*same].is_generated;
  }
  to.declared_key.clear();
  for (const std::size_t column : from.declared_key) {
    if (const auto same = to.find(from.columns[column].name)) to.declared_key.push_back(*same);
  }
  if (to.declared_key.size() != from.declared_key.size()) to.declared_key = to.key;
}

bool tells_key(const pgoutput::Relation& relation, bool is_partition) {
  return !is_partition && relation.replica_identity != 'f' &&
         std::ranges::any_of(relation.attributes,
                             [](const auto& attribute) { return attribute.in_replica_identity; });
}

TableLayout layout_of(const pgoutput::Relation& relation) {
  TableLayout layout{.oid = relation.oid,
                     .leaves = {{relation.oid, {}}},
                     .ancestors = std::vector<TableName>{},
                     .logs_whole_rows = relation.replica_identity == 'f'};
  for (const auto& attribute : relation.attributes) {
    layout.columns[++layout.last_number] = {std::string{attribute.name}, attribute.type};
    if (attribute.in_replica_identity && !layout.logs_whole_rows)
      layout.key.insert(layout.last_number);
  }
  return layout;
}

bool has_key(const Event& event) {
  return std::ranges::all_of(event.table->key, [&](std::size_t column) {
    return event.keyed_row()[column].is_known() &&
           (event.old_row.empty() || event.old_row[column].is_known());
  });
}

}  // namespace

Relations::Relations(std::vector<SourceTable> tables, Options options, SourceLookups& lookups)
    : options_{std::move(options)}, lookups_{lookups} {
  for (SourceTable& table : tables) {
    if (table.is_document()) continue;
    any_partitioned_ = any_partitioned_ || table.shape->partitioned;
    Chosen& chosen = table.gone_at ? gone_[table.shape->name] : chosen_[table.oid];
    chosen.latest_shape = table.shape;
    chosen.source = std::move(table);
    for (const auto& earlier : chosen.source.predecessors) successors_[earlier.first] = &chosen;
    if (!chosen.source.gone_at) {
      chosen_by_name_[chosen.latest_shape->name] = &chosen;
      continue;
    }
    gone_by_oid_[chosen.source.oid] = &chosen;
    for (const SourceTable::Leaf& leaf : chosen.source.leaves) gone_by_oid_[leaf.oid] = &chosen;
  }
}

void Relations::on_begin(const pgoutput::Begin& begin) {
  open_ = begin;
  if (options_.witness != nullptr) options_.witness->begin(begin);
}

void Relations::on_type(const pgoutput::Type& type) {
  type_names_[type.oid] = {std::string{type.schema}, std::string{type.name}};
}

void Relations::on_relation(const pgoutput::Relation& relation) {
  described_below_ = announcing_ != nullptr ? relation.oid : 0;
  if (described_below_ != 0) columns_below_ = sent_columns(relation);
  Known known = route(relation);
  if (is_stranger(relation, known))
    known.stranger.emplace(TableName{std::string{relation.schema}, std::string{relation.name}},
                           layout_of(relation));
  if (known.chosen != nullptr) {
    describe(relation, known);
    if (known.is_partition && relation.replica_identity != 'f') {
      known.chosen->has_thin_partition = true;
    }
  }
  const bool is_parent =
      known.chosen != nullptr && known.chosen->source.shape->partitioned && !known.is_partition;
  announcing_ = is_parent ? known.chosen : nullptr;
  known_[relation.oid] = std::move(known);
}

// The message has the table's name at the time of the change. One that was made under a name that
// the config does not ask for is not ours, though the table is still published.
std::optional<Relations::Known> Relations::route_if_gone(Oid oid, const TableName& name) {
  const auto namesake = gone_.find(name);
  if (namesake != gone_.end() && namesake->second.source.oid == oid)
    return Known{&namesake->second};
  const auto same = gone_by_oid_.find(oid);
  if (chosen_.contains(oid) || (namesake == gone_.end() && same == gone_by_oid_.end()))
    return std::nullopt;
  const std::vector<Oid> lineage = lookups_.lineage(oid, open_.xid);
  // A table that exists under the name of one that is gone came later.
  if (same == gone_by_oid_.end()) {
    const bool has_lost_name =
        lineage.empty() || (options_.witness != nullptr && options_.is_renamed(oid, name));
    return has_lost_name ? std::optional{Known{&namesake->second}} : std::nullopt;
  }
  const bool is_partition = same->second->source.oid != oid;
  if (same->second->source.is_still_listed ||
      (is_partition ? lineage.empty() : options_.is_wanted(name, lineage)))
    return Known{same->second, is_partition};
  return std::nullopt;
}

Relations::Known Relations::route(const pgoutput::Relation& relation) {
  const TableName name{std::string{relation.schema}, std::string{relation.name}};
  if (auto known = route_if_gone(relation.oid, name)) return std::move(*known);
  if (const auto found = chosen_.find(relation.oid); found != chosen_.end()) {
    return {&found->second};
  }
  // An earlier table of the same name, since replaced.
  if (const auto found = chosen_by_name_.find(name); found != chosen_by_name_.end()) {
    return {found->second};
  }
  // Or it was renamed out of the way first, and has been dropped since.
  if (const auto found = successors_.find(relation.oid);
      found != successors_.end() && options_.is_wanted(name, {}) &&
      lookups_.lineage(relation.oid, open_.xid).empty())
    return {found->second};
  const bool is_new = options_.is_new && options_.is_new(relation.oid);
  if (!any_partitioned_ && !is_new) return {};

  const std::vector<Oid> lineage = lookups_.lineage(relation.oid, open_.xid);
  for (const Oid oid : lineage) {
    if (const auto found = chosen_.find(oid); found != chosen_.end()) return {&found->second, true};
  }
  if (is_new && !lineage.empty() && options_.is_wanted(name, lineage))
    throw TablesOutdated{fmt::format("table {} is new", name.text())};
  // The server describes the partition that changed straight after its parent, and that is all
  // there is to go by once the partition has been dropped or detached.
  if (announcing_ != nullptr && relation.replica_identity != 'f') maybe_thin_ = announcing_;
  return {};
}

// A gone table stands for its namesakes only up to where it is known to be gone.
bool Relations::is_stranger(const pgoutput::Relation& relation, const Known& known) const {
  if (options_.witness == nullptr || known.is_partition) return false;
  if (known.chosen != nullptr) {
    const SourceTable& table = known.chosen->source;
    return table.oid != relation.oid && table.gone_at && *table.gone_at <= open_.final_lsn;
  }
  const TableName name{std::string{relation.schema}, std::string{relation.name}};
  // One that has been dropped may have been a partition of a table that is wanted.
  return (options_.is_wanted(name, {}) && options_.is_renamed(relation.oid, name)) ||
         (options_.is_new(relation.oid) && lookups_.lineage(relation.oid, open_.xid).empty());
}

// The name that the table had at this change, if it or the present one has since changed hands.
// A partition's message does not name its root, which is taken to have had the name until the
// survey that found it lost.
std::optional<TableName> Relations::name_given_up(const pgoutput::Relation& relation,
                                                  const Known& known) const {
  const Chosen* holder = nullptr;
  TableName name{std::string{relation.schema}, std::string{relation.name}};
  if (known.is_partition) {
    if (const auto found = successors_.find(known.chosen->source.oid); found != successors_.end())
      holder = found->second;
  } else if (chosen_by_name_.contains(name)) {
    holder = chosen_by_name_.at(name);
  } else if (gone_.contains(name)) {
    holder = &gone_.at(name);
  }
  const auto is_later = [this](Lsn noticed) { return open_.final_lsn < noticed; };
  if (!known.is_partition && relation.oid == known.chosen->source.oid &&
      std::ranges::any_of(known.chosen->source.predecessors | std::views::values, is_later))
    return name;
  if (holder == nullptr) return std::nullopt;
  const SourceTable& table = holder->source;
  if (is_later(table.gone_at.value_or(Lsn{})) ||
      std::ranges::any_of(table.predecessors | std::views::values, is_later))
    return table.shape->name;
  return std::nullopt;
}

// Or still has it, if the change is older than the survey.
bool Relations::has_old_name_again(const pgoutput::Relation& relation, const Chosen& chosen) const {
  const TableName& name = chosen.source.shape->name;
  return options_.witness != nullptr && chosen.source.gone_at &&
         relation.oid == chosen.source.oid && name.schema == relation.schema &&
         name.table == relation.name && options_.is_renamed(relation.oid, name);
}

void Relations::describe(const pgoutput::Relation& relation, Known& known) {
  const Chosen& chosen = *known.chosen;
  if (known.is_partition) known.wire_order = parent_order(relation, *chosen.source.shape);

  const auto shape = std::make_shared<Table>(*chosen.source.shape);
  shape->name = name_given_up(relation, known).value_or(shape->name);
  shape->is_namesake = !known.is_partition && relation.oid != chosen.source.oid;
  shape->columns.clear();
  std::vector<Oid> types;
  // A parent's own identity says nothing of what its partitions log.
  if (!shape->partitioned) shape->logs_whole_rows = relation.replica_identity == 'f';
  for (std::size_t i = 0; i < relation.attributes.size(); ++i) {
    const auto& attribute = relation.attributes[known.wire_order.empty() ? i : known.wire_order[i]];
    shape->columns.push_back({std::string{attribute.name},
                              lookups_.type(attribute.type, type_names_[attribute.type], open_.xid),
                              attribute.type_modifier});
    types.push_back(attribute.type);
  }
  shape->key = key_of(relation, known, shape->columns);
  known.is_witnessed = options_.witness != nullptr && chosen_.contains(chosen.source.oid) &&
                       (known.is_partition || relation.oid == chosen.source.oid);
  known.is_unseen_leaf = known.is_partition;
  if (options_.witness != nullptr && !known.is_witnessed && !chosen.source.gone_at)
    options_.witness->see_namesake(shape->id, relation.oid);
  if (has_old_name_again(relation, chosen)) options_.witness->see_other_name(shape->id);
  if (known.is_witnessed) {
    const TableName& name = chosen.source.shape->name;
    if (!known.is_partition && (name.schema != relation.schema || name.table != relation.name))
      options_.witness->see_other_name(shape->id);
    options_.witness->see_shape(*shape, types, tells_key(relation, known.is_partition));
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (Witness::has_labels(shape->columns[i])) known.labelled_columns.push_back(i);
    }
  }
  if (chosen.source.gone_at) {
    copy_constraints(*chosen.source.shape, *shape);
  } else {
    lookups_.add_constraints(chosen.source.oid, *shape, options_.follow_constraints);
  }
  if (!options_.identify) {
    adopt(shape, known);
    return;
  }
  known.unidentified = shape;
  known.identify_after = Lsn{};
  known.sighting = {
      relation.oid, chosen.source.oid, {std::string{relation.schema}, std::string{relation.name}}};
  known.sighting.columns = sent_columns(relation);
}

// The server repeats itself often. Keeping the object spares the sinks planning again.
void Relations::adopt(std::shared_ptr<const Table> shape, Known& known) {
  const Table& latest = *known.chosen->latest_shape;
  if (shape->name != latest.name || shape->columns != latest.columns || shape->key != latest.key ||
      shape->declared_key != latest.declared_key ||
      shape->logs_whole_rows != latest.logs_whole_rows ||
      shape->other_names != latest.other_names || shape->is_namesake != latest.is_namesake) {
    log::debug("{} has a new shape", shape->name.text());
    known.chosen->latest_shape = std::move(shape);
  }
  known.shape = known.chosen->latest_shape;
}

void Relations::identify(Known& known) const {
  const auto shape = std::make_shared<Table>(*known.unidentified);
  known.sighting.xid = open_.xid;
  known.sighting.commit = open_.final_lsn;
  known.identify_after = options_.identify(known.sighting, *shape);
  adopt(shape, known);
}

std::vector<std::size_t> Relations::key_of(const pgoutput::Relation& relation, const Known& known,
                                           const std::vector<Column>& columns) {
  std::vector<std::size_t> key;
  if (tells_key(relation, known.is_partition)) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (relation.attributes[i].in_replica_identity) key.push_back(i);
    }
    return key;
  }

  // The message does not say, so the catalog must.
  const Table& at_start = *known.chosen->source.shape;
  auto names = lookups_.key_columns(known.chosen->source.oid);
  if (!names) {
    names.emplace();
    for (const std::size_t column : at_start.key) names->push_back(at_start.columns[column].name);
  }
  for (const std::string& name : *names) key.push_back(index_of(columns, name));
  std::ranges::sort(key);
  if (key.empty() || key.back() < columns.size()) return key;

  // A key column has been renamed since this change, or did not exist yet.
  const bool only_renamed =
      std::ranges::equal(columns, at_start.columns, {}, &Column::type, &Column::type);
  return only_renamed ? at_start.key : std::vector<std::size_t>{};
}

Relations::Known& Relations::find(Oid relation) {
  announcing_ = maybe_thin_ = nullptr;
  const auto found = known_.find(relation);
  if (found == known_.end()) {
    throw ProtocolError{fmt::format("a change to table {} came before its description", relation)};
  }
  Known& known = found->second;
  if (const auto stranger = std::exchange(known.stranger, std::nullopt))
    options_.witness->see_stranger(stranger->first, stranger->second);
  const Oid below = std::exchange(described_below_, 0);
  const bool is_root = known.chosen != nullptr && known.chosen->source.shape->partitioned;
  if (is_root && known.identify_after) {
    known.sighting.partition = known.is_partition ? relation : below;
    known.sighting.partition_columns = known.is_partition ? known.sighting.columns : columns_below_;
  }
  if (known.identify_after && open_.final_lsn > *known.identify_after) identify(known);
  return known;
}

std::vector<Oid> Relations::leaves_of(const Chosen& chosen) const {
  if (!chosen.source.gone_at) return lookups_.leaves(chosen.source.oid);
  std::vector<Oid> leaves(chosen.source.leaves.size());
  std::ranges::transform(chosen.source.leaves, leaves.begin(), &SourceTable::Leaf::oid);
  return leaves;
}

std::optional<Event> Relations::translate(const pgoutput::RowChange& change) {
  const Chosen* const maybe_thin = maybe_thin_;
  const Oid below = described_below_;
  Known& known = find(change.relation);
  if (known.chosen == nullptr) return std::nullopt;
  if (known.chosen == maybe_thin) known.chosen->has_thin_partition = true;

  std::span<Value> old_row;
  std::span<Value> new_row;
  if (change.op != Op::Delete) {
    new_row = arranged(change.new_row, *known.shape, known.wire_order, new_row_);
  }
  if (change.old_tuple != OldTuple::None) {
    old_row = arranged(change.old_row, *known.shape, known.wire_order, old_row_);
    const bool tag_is_reliable = known.is_partition || !known.chosen->has_thin_partition;
    mark_unsent(old_row, change.old_tuple == OldTuple::Full && tag_is_reliable);
    fill_unchanged(new_row, old_row);
  }
  Event event{.op = change.op, .table = known.shape.get(), .old_row = old_row, .new_row = new_row};
  if (!has_key(event)) event.defect = Defect::LacksKey;
  if (known.is_witnessed)
    show_witness(event, std::exchange(known.is_unseen_leaf, false) ? change.relation : below,
                 known);
  return event;
}

void Relations::show_witness(const Event& event, Oid leaf, const Known& known) const {
  const Table& shape = *known.shape;
  if (leaf != 0 && shape.partitioned) options_.witness->see_leaf(shape.id, leaf);
  for (const std::size_t column : known.labelled_columns) {
    for (const Row row : {event.old_row, event.new_row}) {
      if (!row.empty()) options_.witness->see_labels(shape, column, row[column]);
    }
  }
}

std::vector<Event> Relations::truncated(const pgoutput::Truncate& truncate) {
  described_below_ = 0;
  const std::set<Oid> listed{truncate.relations.begin(), truncate.relations.end()};
  std::set<const Chosen*> emptied;
  std::vector<Event> events;
  for (const Oid relation : truncate.relations) {
    const Known& known = find(relation);
    const bool first = known.chosen != nullptr && emptied.insert(known.chosen).second;
    const bool is_partial = first && known.is_partition &&
                            !std::ranges::all_of(leaves_of(*known.chosen),
                                                 [&](Oid leaf) { return listed.contains(leaf); });
    if (first && !is_partial && known.is_witnessed && known.shape->partitioned)
      options_.witness->see_truncate(known.shape->id);
    events.push_back({.op = Op::Truncate,
                      .defect = is_partial ? Defect::PartialTruncate : Defect::None,
                      .table = first ? known.shape.get() : nullptr});
  }
  return events;
}

}  // namespace tidemark::postgres
