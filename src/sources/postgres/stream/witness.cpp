#include "sources/postgres/stream/witness.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/text.h"
#include "format/array_reader.h"
#include "os/log.h"
#include "sources/lookalikes/likeness.h"
#include "sources/postgres/catalog/table_list.h"

namespace tidemark::postgres {
namespace {

using Attributes = std::map<int, TableLayout::Attribute>;

bool is_plain_text(const Type& type) {
  return !type.is_domain && (type.standard_name == "text" || type.standard_name == "varchar");
}

// The first of `known`, in order. Between text and varchar no value changes without a rewrite.
bool has_first_columns(const Table& shape, const std::vector<Oid>& types, const Attributes& known,
                       bool by_name) {
  constexpr std::array<Oid, 2> kTextTypes{25, 1043};
  auto attribute = known.begin();
  for (std::size_t i = 0; i < types.size(); ++i, ++attribute) {
    if (attribute == known.end() || (by_name && attribute->second.name != shape.columns[i].name))
      return false;
    const bool are_texts = is_plain_text(*shape.columns[i].type) &&
                           std::ranges::count(kTextTypes, attribute->second.type) > 0;
    if (attribute->second.type != types[i] && !are_texts) return false;
  }
  return true;
}

void number_in_order(Table& shape, const Attributes& known) {
  auto attribute = known.begin();
  for (Column& column : shape.columns) column.number = (attribute++)->first;
}

// False unless the present columns account for it, with some of them yet to be added.
bool give_numbers(Table& shape, const std::vector<Oid>& types, const TableLayout& layout) {
  const auto is_all_of = [&](const Attributes& known, bool by_name) {
    return types.size() == known.size() && has_first_columns(shape, types, known, by_name);
  };
  const bool is_former = is_all_of(layout.former_columns, true) && !is_all_of(layout.columns, true);
  const bool fits = has_first_columns(shape, types, layout.columns, true);
  if (is_former || fits || is_all_of(layout.columns, false)) {
    number_in_order(shape, is_former ? layout.former_columns : layout.columns);
    return fits;
  }
  for (Column& column : shape.columns) {
    for (const Attributes* const known : {&layout.former_columns, &layout.columns}) {
      for (const auto& [number, attribute] : *known) {
        if (attribute.name == column.name) column.number = number;
      }
    }
  }
  return false;
}

std::string listed(const std::vector<TableName>& tables) {
  std::vector<std::string> names(tables.size());
  std::ranges::transform(tables, names.begin(), &TableName::text);
  return join(names, " or ");
}

}  // namespace

Witness::Witness(Setup setup) : setup_{std::move(setup)} {
  const std::set<Lsn>& restarts = setup_.survey.restarts();
  if (const auto next = restarts.upper_bound(setup_.from); next != restarts.end())
    next_stop_ = *next;
  for (const TableLayout& layout : setup_.survey.layouts()) {
    // A document has its root's leaves, and no layout of its own.
    if (layout.oid == 0) continue;
    if (layout.awaited_truncate != 0) next_stop_ = std::min(next_stop_, layout.tree_changed_at);
    for (const auto& [oid, leaf] : layout.leaves) {
      if (leaf.awaited_writer == 0) continue;
      awaited_writers_.emplace(leaf.awaited_writer, oid);
      next_stop_ = std::min(next_stop_, layout.tree_changed_at);
    }
  }
}

// The stream may name a leaf only at its first change. Whatever commits after that one does so
// after the leaf was attached.
void Witness::begin(const pgoutput::Begin& transaction) {
  open_ = transaction;
  for (auto [leaf, end] = awaited_writers_.equal_range(open_.xid); leaf != end; ++leaf) {
    const auto written = setup_.testimony.written_leaves.find(leaf->second);
    if (written != setup_.testimony.written_leaves.end() &&
        written->second.first_commit < open_.final_lsn)
      written->second.note(open_.xid);
  }
}

void Witness::pass(Lsn position, const std::function<void(Lsn)>& announce) {
  if (position < next_stop_) return;
  const std::vector<TableLayout>& layouts = setup_.survey.layouts();
  for (const TableLayout& layout : layouts) {
    if (layout.oid == 0 || layout.tree_changed_at > position) continue;
    const auto is_unexplained = [this](const auto& leaf) {
      return setup_.testimony.lacks_awaited_write(leaf.first, leaf.second);
    };
    if (layout.awaited_truncate != 0) {
      setup_.testimony.suspicions[layout.oid] = {
          layout.rows_mended_at,
          {.reason = "has partitions that were truncated", .removal = Removal::Everywhere}};
    } else if (std::ranges::any_of(layout.leaves, is_unexplained)) {
      setup_.testimony.suspicions[layout.oid] = {
          layout.values_mended_at,
          {.reason = "has a partition that may have been attached with rows",
           .uncertain = true,
           .only_adds = true}};
    }
  }
  announce(next_stop_);
  throw TablesOutdated{"the stream has passed a change to a table's partitions"};
}

// A change that was made under a table's former name has the id of a table that is gone.
TableId Witness::as_followed_now(TableId table) const {
  const std::vector<TableLayout>& layouts = setup_.survey.layouts();
  if (table < layouts.size()) return table;
  const Oid relation = setup_.survey.tables[table].shape->relation;
  return std::ranges::find(layouts, relation, &TableLayout::oid) - layouts.begin();
}

bool Witness::is_newer() const { return !setup_.survey.shows(open_.xid, open_.final_lsn); }

void Witness::look_again_if_newer(TableId table) {
  if (!is_newer()) return;
  setup_.require_visible(open_.xid);
  throw TablesOutdated{
      fmt::format("table {} has changed", setup_.survey.tables[table].shape->name.text())};
}

void Witness::suspect(TableId table, Lsn commit, Drift drift) {
  table = as_followed_now(table);
  const TableLayout& layout = setup_.survey.layouts()[table];
  if (commit < layout.mended_at(drift)) return;
  const std::string reason =
      fmt::format("{} {}", setup_.survey.tables[table].shape->name.text(), drift.reason);
  setup_.testimony.suspicions[layout.oid] = {commit, std::move(drift)};
  throw TablesOutdated{reason};
}

void Witness::see_shape(Table& shape, const std::vector<Oid>& types, bool tells_key) {
  const Table& present = *setup_.survey.tables[as_followed_now(shape.id)].shape;
  const TableLayout& layout = setup_.survey.layouts()[present.id];
  const bool fits = give_numbers(shape, types, layout);
  std::set<int> key;
  for (const std::size_t column : shape.key) key.insert(shape.columns[column].number);
  const bool has_other_key = tells_key && key != layout.key;
  const auto is_alike = [&](const Column& a, const Column& b) {
    return a.type->name == b.type->name && a.type_modifier == b.type_modifier;
  };
  if (!fits || has_other_key || !std::ranges::equal(shape.columns, present.columns, is_alike))
    look_again_if_newer(shape.id);
  if (has_other_key)
    suspect(shape.id, open_.final_lsn, {"had another key for a while", Removal::InMirrors, true});
  if (!fits)
    suspect(shape.id, open_.final_lsn, {"had other columns for a while", Removal::None, true});
}

// A table that has replaced another has been mended for all that came before.
void Witness::see_namesake(TableId table, Oid other) {
  const TableLayout& layout = setup_.survey.layouts()[table];
  if (layout.predecessors.contains(other) ||
      (!layout.predecessors.empty() && open_.final_lsn < layout.logged_rows_mended_at))
    return;
  look_again_if_newer(table);
  setup_.testimony.namesakes[layout.oid] = {open_.final_lsn, {.oid = other}};
  throw TablesOutdated{fmt::format("another table had the name {} for a while",
                                   setup_.survey.tables[table].shape->name.text())};
}

void Witness::see_stranger(const TableName& name, TableLayout layout) {
  const Config& config = setup_.survey.config();
  const LoggedNames& logged = setup_.testimony.logged_names;
  Table table;
  table.name = name;
  const bool is_wanted_alone = logged.contains(name) && asks_for(config, table);
  // One that was only renamed stands alone in the catalog.
  if (setup_.survey.schema().catalog.find(layout.oid) == nullptr)
    table.ancestors = setup_.survey.schema().possible_parents.of(name, layout, open_.xid);
  const auto is_logged = [&](const TableName& above) { return logged.contains(above); };
  const bool is_wanted = asks_for(config, table) &&
                         (logged.contains(name) || std::ranges::any_of(table.ancestors, is_logged));
  if (!is_wanted_alone && !is_wanted) return;

  // A table that nobody has asked for is not sent for its columns alone.
  const auto gave_its_name = [&](const TableName& above) { return is_named_after(name, above); };
  if (!is_wanted || !(is_wanted_alone || std::ranges::any_of(table.ancestors, gave_its_name))) {
    pass_over(name, fmt::format("was dropped before it was seen, and may have been a partition of "
                                "{}{}; to have the stream tell, run: ALTER PUBLICATION {} SET "
                                "(publish_via_partition_root = true);",
                                listed(table.ancestors), is_wanted ? "" : ", which is excluded",
                                quote_identifier(setup_.survey.schema().publication.name)));
    return;
  }
  auto& strangers = setup_.testimony.strangers;
  if (strangers.contains(name) && open_.final_lsn <= strangers.at(name).commit) {
    pass_over(name, "has been dropped or renamed");
    return;
  }
  if (!table.ancestors.empty())
    log::warning("{} was dropped before it was seen, and is taken for a partition of {}",
                 name.text(), listed(table.ancestors));
  layout.ancestors = std::move(table.ancestors);
  strangers[name] = {open_.final_lsn, std::move(layout)};
  throw TablesOutdated{fmt::format("table {} has come and gone", name.text())};
}

// Such names are without number, so only the last is remembered.
void Witness::pass_over(const TableName& name, std::string_view why) {
  if (std::exchange(last_passed_over_, name) != name)
    log::warning("passing over changes of {}, which {}", name.text(), why);
}

void Witness::see_leaf(TableId table, Oid leaf) {
  setup_.testimony.written_leaves.try_emplace(leaf, Testimony::Writes{open_.final_lsn, open_.xid})
      .first->second.note(open_.xid);
  const TableLayout& layout = setup_.survey.layouts()[as_followed_now(table)];
  const auto known = layout.leaves.find(leaf);
  if (known == layout.leaves.end()) {
    look_again_if_newer(table);
    suspect(table, open_.final_lsn, {"had a partition that it has lost", Removal::Everywhere});
    return;
  }
  const Xid doubted = open_.final_lsn < layout.tree_changed_at ? known->second.doubted : 0;
  if (open_.xid == doubted || (known->second.doubts_earlier && precedes(open_.xid, doubted))) {
    suspect(table, open_.final_lsn,
            {"has a partition that may have been truncated", Removal::Everywhere, false, true});
  }
}

void Witness::see_truncate(TableId table) {
  const TableLayout& layout = setup_.survey.layouts()[as_followed_now(table)];
  if (!is_newer() && open_.xid != layout.awaited_truncate) return;
  setup_.testimony.truncates[layout.oid] = open_.xid;
  look_again_if_newer(table);
  throw TablesOutdated{
      fmt::format("table {} was truncated whole", setup_.survey.tables[table].shape->name.text())};
}

bool Witness::has_labels(const Column& column) {
  return column.type->labels || (column.type->element && column.type->element->labels);
}

void Witness::see_labels(const Table& shape, std::size_t column, Value value) {
  if (!value.has_text()) return;
  const Type& type = *shape.columns[column].type;
  const auto& labels = type.element ? type.element->labels : type.labels;
  const auto see = [&](std::string_view label) {
    if (!labels || std::ranges::find(*labels, label) != labels->end()) return;
    look_again_if_newer(shape.id);
    const bool is_key = std::ranges::count(shape.key, column) > 0;
    suspect(shape.id, open_.final_lsn,
            {.reason = fmt::format("had a label in column {} that has been renamed",
                                   display_identifier(shape.columns[column].name)),
             .removal = is_key ? Removal::Everywhere : Removal::None,
             .rewritten = {shape.columns[column].number}});
  };
  if (!type.element) {
    see(value.text());
    return;
  }
  ArrayReader array{value.text(), type.delimiter};
  for (auto token = array.next(); token != ArrayReader::Token::End; token = array.next()) {
    if (token == ArrayReader::Token::Element) see(array.element());
  }
}

}  // namespace tidemark::postgres
