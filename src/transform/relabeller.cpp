#include "transform/relabeller.h"

#include "transform/sink_view.h"

namespace tidemark {
namespace {

void add_names_of(const Column& now, Column& column) {
  ColumnIdentity& identity = column.identity;
  identity.other_names.insert(now.name);
  identity.other_names.insert(now.identity.other_names.begin(), now.identity.other_names.end());
  identity.other_names.erase(column.name);
  identity.shared_names.insert(now.identity.shared_names.begin(), now.identity.shared_names.end());
}

// A column moves left by one for each before it that is dropped, and never right. If its name is
// anywhere else, then it has gone to another column.
void add_if_out_of_place(const Table& now, const Table& then, const Column& column,
                         std::vector<const Column*>& candidates) {
  const auto place = &column - then.columns.data();
  const auto earliest = std::ranges::count_if(
      then.columns.begin(), then.columns.begin() + place,
      [&](const Column& before) { return now.find(before.name).has_value(); });
  const auto found = candidates.front() - now.columns.data();
  if (found >= earliest && found <= place) return;
  for (auto i = earliest; i <= place && i < std::ssize(now.columns); ++i)
    candidates.push_back(&now.columns[static_cast<std::size_t>(i)]);
}

// For a change that was captured before any rule hid a column of its table. A column is one that
// has had its name, or failing that, any that the change does not otherwise show.
void identify_by_name(const Table& now, const Table& then, Column& column) {
  std::vector<const Column*> candidates;
  for (const Column& other : now.columns) {
    if (other.name == column.name || other.identity.other_names.contains(column.name))
      candidates.push_back(&other);
  }
  if (candidates.size() == 1) add_if_out_of_place(now, then, column, candidates);
  const bool is_certain = candidates.size() == 1;
  for (const Column& other : candidates.empty() ? now.columns : std::span<const Column>{}) {
    if (!then.find(other.name)) candidates.push_back(&other);
  }
  for (const Column* const other : candidates) add_names_of(*other, column);
  column.identity.number = is_certain ? candidates.front()->identity.number : 0;
  column.identity.is_uncertain = !is_certain && !candidates.empty();
}

// A rule may hide a column under a name that it got only after the change was captured.
void add_later_names(const Table& now, Table& then) {
  for (Column& column : then.columns) {
    if (then.oid == 0) {
      identify_by_name(now, then, column);
      continue;
    }
    for (const Column& other : now.columns) {
      const bool may_be_it =
          column.identity.number != 0
              ? column.identity.number == other.identity.number
              : column.identity.is_uncertain && column.identity.other_names.contains(other.name);
      if (may_be_it && then.oid == now.oid) add_names_of(other, column);
    }
  }
  if (then.oid == 0) then.oid = now.oid;
}

}  // namespace

Relabeller::Relabeller(const Survey& survey, const SinkConfig& sink, const OutboxConfig* outbox,
                       bool is_former_stream, std::map<TableId, Conformer::Rest> rests,
                       std::set<TableName> had)
    : survey_{survey},
      sink_{sink},
      outbox_{outbox},
      is_log_{!sink.sink->capabilities().mirrors_tables},
      is_former_stream_{is_former_stream},
      had_{std::move(had)},
      rests_{std::move(rests)} {
  for (const SurveyedTable& table : survey.tables) {
    if (table.is_document()) continue;
    // Tables that are gone come last.
    by_relation_.try_emplace(table.shape->relation, table.shape->id);
    by_name_[table.shape->name] = table.shape->id;
    if (gets_table(sink, table)) followed_relations_.insert(table.shape->relation);
    if (is_log_ && gets_changes(sink, table)) logged_names_.insert(table.shape->name);
  }
}

const Relabeller::Label& Relabeller::relabel(const Table& table) {
  const auto [entry, is_new] = known_.try_emplace(&table);
  Label& label = entry->second.second;
  if (!is_new) return label;
  entry->second = {table.shared_from_this(), {work_out(table)}};
  if (const auto rest = label.table ? rests_.find(label.table->id) : rests_.end();
      rest != rests_.end())
    label.conformer =
        Conformer::between(*label.table, *survey_.tables[rest->first].shape, rest->second);
  return label;
}

bool Relabeller::changes_any(const Batch& batch) {
  return std::ranges::any_of(batch.tables(), [this](const auto& table) {
    const Label& label = relabel(*table);
    return label.table != table || label.conformer;
  });
}

void Relabeller::forget_if_many() {
  if (known_.size() > (4 * survey_.tables.size()) + 64) known_.clear();
}

// A row that was written to an outbox is an event, whatever has become of its table.
bool Relabeller::keeps_its_name(const Table& table) const {
  if (!logged_names_.contains(table.name)) return false;
  if (!followed_relations_.contains(table.relation)) return true;
  const auto same = by_relation_.find(table.relation);
  return outbox_ != nullptr && outbox_->holds(table) &&
         !outbox_->holds(*survey_.tables[same->second].shape);
}

// A log that kept up would not have had the change, as of a shadow table that is being filled. A
// partition's change may not tell what its root was called, even under publish_via_partition_root:
// the server does not describe a root again when it is renamed.
bool Relabeller::is_unasked(const Table& table) const {
  return is_log_ && !table.partitioned && !sink_.tables.empty() && !table.is_among(sink_.tables) &&
         !had_.contains(table.name);
}

std::shared_ptr<const Table> Relabeller::work_out(const Table& table) const {
  // By name it is an earlier table that has since been replaced.
  const auto same = by_relation_.find(table.relation);
  const bool is_same =
      same != by_relation_.end() && !keeps_its_name(table) &&
      (!is_former_stream_ || survey_.tables[same->second].shape->other_names.contains(table.name));
  if (!is_same && !by_name_.contains(table.name)) return nullptr;
  const Table& now = *survey_.tables[is_same ? same->second : by_name_.at(table.name)].shape;
  if (now.name != table.name && is_unasked(table)) return nullptr;
  const auto made = std::make_shared<Table>(table);
  made->id = now.id;
  made->name = now.name;
  made->ancestors = now.ancestors;
  made->originals = now.originals;
  if (is_former_stream_) made->oid = 0;
  if (now.oid != 0) {
    made->other_names.insert(now.other_names.begin(), now.other_names.end());
    made->other_names.insert(table.name);
    made->other_names.erase(now.name);
    add_later_names(now, *made);
  }
  if (made->id == table.id && made->originals == table.originals && is_same_shape(*made, table))
    return table.shared_from_this();
  return made;
}

}  // namespace tidemark
