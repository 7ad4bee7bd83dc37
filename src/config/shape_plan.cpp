#include "config/shape_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/collection_id.h"
#include "config/column_mask.h"
#include "config/column_naming.h"
#include "config/inherited_rules.h"
#include "config/table_rules.h"
#include "core/error.h"
#include "core/text.h"

namespace tidemark {
namespace {

class ShapePlanner {
 public:
  ShapePlanner(const std::vector<ShapeRule>& rules, const Table& table)
      : table_{table}, rules_{rules, table} {}

  ShapePlan plan(const Table& at_start, const NameBinding& binding) {
    ShapePlan plan{.source = table_.shared_from_this(), .shaped = table_.shared_from_this()};
    if (std::ranges::any_of(rules_.all(), &ShapeRule::reads_values)) add_conditions(binding, plan);
    const Routes routes = bind_routes(at_start, binding, plan);
    const auto has_its_name = [this](const Routes::value_type& route) {
      return table_.columns[route.second].name == route.first;
    };
    if (std::ranges::none_of(rules_.all(), touches_columns) &&
        std::ranges::all_of(routes, has_its_name))
      return plan;

    if (table_.bson_column() && !rules_.id_member_hiding())
      refuse_paths_into_id(rules_.all(), table_);
    const std::vector<std::size_t> chosen = bind_key(at_start, binding, plan);
    const std::vector<std::size_t>& key = plan.has_chosen_key ? chosen : table_.key;
    const std::vector<std::size_t>& declared = plan.has_chosen_key ? chosen : table_.declared_key;

    const auto shaped = std::make_shared<Table>(table_);
    shaped->columns.clear();
    shaped->oid = 0;
    add_columns(key, declared, *shaped, plan);
    shaped->key = indexes_in(plan, key);
    if (shaped->key.size() != key.size()) shaped->key.clear();
    shaped->declared_key = indexes_in(plan, declared);
    if (shaped->declared_key.size() != declared.size()) shaped->declared_key = shaped->key;
    std::ranges::sort(shaped->key);
    shaped->deferrable_key = table_.deferrable_key && !plan.has_chosen_key;
    add_computed(*shaped, plan);
    add_routes(routes, *shaped, plan);
    plan.shaped = shaped;
    if (plan.has_chosen_key && &table_ == &at_start) require_key_in_identity(chosen);
    return plan;
  }

 private:
  // By the sink's name for it, the source's column that a route or a header reads.
  using Routes = std::map<std::string, std::size_t>;

  static bool touches_columns(const ShapeRule& rule) {
    return rule.hides_columns() || !rule.rename.empty() || !rule.key.empty() ||
           !rule.computed.empty();
  }

  void add_columns(const std::vector<std::size_t>& key, const std::vector<std::size_t>& declared,
                   Table& shaped, ShapePlan& plan) const {
    for (std::size_t i = 0; i < table_.columns.size(); ++i) {
      const ColumnFate fate = rules_.fate_of(table_.columns[i]);
      const bool in_key = std::ranges::count(key, i) > 0;
      if (in_key) require_usable_as_key(table_.columns[i], fate);
      if (rules_.hides_for_other_names(table_.columns[i])) add_notice(table_.columns[i], plan);
      const bool stays_in_key =
          fate.may_stay_in_key && (in_key || std::ranges::count(declared, i) > 0);
      if ((fate.excluded && !stays_in_key) || (!in_key && was_replaced(table_.columns[i], plan)))
        continue;
      if (shaped.find(fate.name)) {
        throw UsageError{fmt::format("{} would have two columns named {}", table_.name.text(),
                                     display_identifier(fate.name)),
                         "change rename in the sink's shape"};
      }
      shaped.columns.push_back(shaped_column(table_.columns[i], fate));
      plan.origins.push_back({i, fate.mask, fate.json_hidings});
    }
  }

  // Notes in the plan that the sink reads the name.
  std::optional<std::size_t> read_name(const std::string& name, const NameBinding& binding,
                                       ShapePlan& plan) const {
    const std::optional<std::size_t> column = binding.column_of(name);
    if (!column && !binding.is_newer(name)) plan.unbound_name = name;
    if (column && table_.columns[*column].number != 0)
      plan.numbers_read[name] = table_.columns[*column].number;
    return column;
  }

  void add_conditions(const NameBinding& binding, ShapePlan& plan) const {
    plan.reads_values = true;
    plan.operations = operations_of(rules_.all(), table_);
    for (const ShapeRule& rule : rules_.all()) {
      if (rule.where) plan.filters.push_back(rule.where);
      // Where a name has gone to another column, to watch both misses no update.
      if (!rule.changed.empty()) plan.watched.push_back(columns_ever_named(rule.changed, table_));
    }
    for (const std::string& name : binding.names()) {
      ShapePlan::Input input;
      if (const auto column = binding.column_of(name)) {
        const ColumnFate fate = rules_.fate_of(table_.columns[*column]);
        if (fate.excluded) continue;
        input = {{*column, fate.mask, fate.json_hidings},
                 shaped_column(table_.columns[*column], fate).type};
      }
      plan.inputs[name] = std::move(input);
      if (is_read_by_expression(name)) read_name(name, binding, plan);
    }
  }

  [[nodiscard]] bool is_read_by_expression(const std::string& name) const {
    const auto reads_it = [&](const ComputedColumn& column) {
      return column.value->may_read(name);
    };
    return std::ranges::any_of(rules_.all(), [&](const ShapeRule& rule) {
      return (rule.where && rule.where->may_read(name)) ||
             std::ranges::any_of(rule.computed, reads_it);
    });
  }

  // A route on a computed column is bound through its expression.
  Routes bind_routes(const Table& at_start, const NameBinding& binding, ShapePlan& plan) const {
    std::set<std::string> names;
    for (const ShapeRule& rule : rules_.all()) names.insert(rule.routed.begin(), rule.routed.end());
    for (const ShapeRule& rule : rules_.all()) {
      for (const ComputedColumn& column : rule.computed) names.erase(column.name);
    }
    Routes routes;
    for (std::size_t i = 0; !names.empty() && i < at_start.columns.size(); ++i) {
      const ColumnFate fate = rules_.fate_of(at_start.columns[i]);
      if (!names.contains(fate.name) || (fate.excluded && std::ranges::count(at_start.key, i) == 0))
        continue;
      if (const auto column = read_name(at_start.columns[i].name, binding, plan))
        routes[fate.name] = *column;
    }
    return routes;
  }

  void add_routes(const Routes& routes, Table& shaped, ShapePlan& plan) const {
    for (const auto& route : routes) {
      const auto sent = std::ranges::find_if(plan.origins, [&](const ShapePlan::Origin& origin) {
        return !origin.computed && origin.column == route.second;
      });
      if (sent == plan.origins.end()) {
        plan.unbound_name = table_.columns[route.second].name;
      } else if (const Column& column = shaped.columns[sent - plan.origins.begin()];
                 column.name != route.first) {
        shaped.routed_as[route.first] = column.name;
      }
    }
  }

  // A computed column may be there to hide the one whose place it takes, so that lasts through a
  // rename.
  bool was_replaced(const Column& column, ShapePlan& plan) const {
    for (const ShapeRule& rule : rules_.all()) {
      for (const ComputedColumn& computed : rule.computed) {
        if (!column.identity.other_names.contains(computed.name)) continue;
        plan.notices.push_back(fmt::format(
            "column {} of {} is not sent, since it has also been named {}, which is computed",
            display_identifier(column.name), table_.name.text(),
            display_identifier(computed.name)));
        return true;
      }
    }
    return false;
  }

  // A computed column takes the place of a column of the same name.
  void add_computed(Table& shaped, ShapePlan& plan) const {
    // A mirror tells columns by their numbers, and the source's are positive.
    int number = 0;
    for (const ShapeRule& rule : rules_.all()) {
      for (const ComputedColumn& computed : rule.computed) {
        const std::size_t place = shaped.find(computed.name).value_or(shaped.columns.size());
        if (std::ranges::count(shaped.key, place) + std::ranges::count(shaped.declared_key, place) >
            0) {
          computed.value->setting.reject(
              fmt::format("would replace a column of the key of {}", table_.name.text()),
              "give the computed column another name");
        }
        shaped.columns.resize(std::max(shaped.columns.size(), place + 1));
        plan.origins.resize(shaped.columns.size());
        shaped.columns[place] = {.name = computed.name, .type = computed.type, .number = --number};
        plan.origins[place] = {.computed = computed};
        plan.computes = true;
      }
    }
  }

  // Leaves out a column that is gone, or that no longer tells rows apart.
  static std::vector<std::size_t> indexes_in(const ShapePlan& plan,
                                             const std::vector<std::size_t>& columns) {
    std::vector<std::size_t> indexes;
    for (const std::size_t column : columns) {
      const auto found = std::ranges::find(plan.origins, column, &ShapePlan::Origin::column);
      if (found == plan.origins.end() ||
          found->mask.value_or(Mask{Mask::Kind::Hash}).kind != Mask::Kind::Hash) {
        continue;
      }
      indexes.push_back(static_cast<std::size_t>(found - plan.origins.begin()));
    }
    return indexes;
  }

  static Column shaped_column(Column column, const ColumnFate& fate) {
    column.name = fate.name;
    column.key_only = fate.excluded;
    column.identity = {};
    if (!fate.json_hidings.empty()) {
      column.default_sql.reset();
      column.nullable = column.nullable || column.type->kind != TypeKind::Json;
    }
    return fate.mask ? masked_column(std::move(column), *fate.mask) : column;
  }

  void add_notice(const Column& column, ShapePlan& plan) const {
    std::vector<std::string> names;
    std::ranges::transform(column.identity.other_names, std::back_inserter(names),
                           display_identifier);
    const std::string subject =
        fmt::format("column {} of {}", display_identifier(column.name), table_.name.text());
    plan.notices.push_back(
        column.identity.is_uncertain
            ? fmt::format("{} is withheld from some changes, in which it may be {} under another "
                          "name",
                          subject, join(names, " or "))
            : fmt::format("{} stays hidden, since it has also been named {}", subject,
                          join(names)));
  }

  [[nodiscard]] std::vector<std::string> names_of_chosen_key(const Table& at_start) const {
    std::vector<std::string> names;
    for (const ShapeRule& rule : rules_.all()) {
      if (!rule.key.empty()) names.clear();
      for (const NamePattern& pattern : rule.key) {
        if (!pattern.regex && !at_start.find(pattern.name)) {
          throw StopError{fmt::format("{} lacks {}, which is in the sink's key", table_.name.text(),
                                      display_identifier(pattern.name)),
                          "correct key in the sink's shape"};
        }
        for (const Column& column : at_start.columns) {
          if (names_column(pattern, at_start, column.name)) names.push_back(column.name);
        }
      }
    }
    return names;
  }

  // Empty if no rule chooses a key, or this shape lacks a part of it.
  std::vector<std::size_t> bind_key(const Table& at_start, const NameBinding& binding,
                                    ShapePlan& plan) const {
    std::vector<std::size_t> key;
    for (const std::string& name : names_of_chosen_key(at_start)) {
      plan.has_chosen_key = true;
      const std::optional<std::size_t> column = read_name(name, binding, plan);
      if (!column) {
        plan.unbound_name = name;
        return {};
      }
      if (std::ranges::count(key, *column) == 0) key.push_back(*column);
    }
    return key;
  }

  void require_usable_as_key(const Column& column, const ColumnFate& fate) const {
    if (fate.can_be_key() || std::ranges::any_of(rules_.all(), &ShapeRule::is_borrowed)) return;
    if (column.identity.is_uncertain) {
      throw UnusableChange{
          table_.name,
          fmt::format("key column {} in a change to {} cannot be told from a hidden one",
                      display_identifier(column.name), table_.name.text())};
    }
    if (rules_.is_unfit_for_key_by_inheritance(column)) {
      throw UnusableChange{
          table_.name, fmt::format("{}, where its key column {} is hidden", suspicion_of(table_),
                                   display_identifier(column.name))};
    }
    throw UsageError{fmt::format("{} is in the key of {}, and the sink's shape {} it",
                                 display_identifier(column.name), table_.name.text(),
                                 fate.excluded && !fate.may_stay_in_key ? "excludes" : "masks"),
                     fate.excluded && !fate.may_stay_in_key
                         ? "set exclude_keeps_key = true in that rule, or choose another key"
                         : R"(make its mask { hash = "${SECRET}" }, or choose another key)"};
  }

  void require_key_in_identity(const std::vector<std::size_t>& key) const {
    const OpSet operations = operations_of(rules_.all(), table_);
    if (!operations.has(Op::Update) && !operations.has(Op::Delete)) return;
    for (const std::size_t column : key) {
      if (table_.identity_carries(column)) continue;
      throw StopError{
          fmt::format("the sink keys {} by {}, which its updates and deletes do not carry",
                      table_.name.text(), display_identifier(table_.columns[column].name)),
          whole_rows_fix(table_) +
              " or, if it is only inserted into, set "
              "operations = [\"read\", \"insert\"] in the sink's shape"};
    }
  }

  const Table& table_;
  TableRules rules_;
};

}  // namespace

ShapePlan plan_shape(const std::vector<ShapeRule>& rules, const Table& table, const Table& at_start,
                     const std::set<std::string>& handed_over) {
  ShapePlan plan = ShapePlanner{rules, table}.plan(at_start, {table, at_start, handed_over});
  if (const auto notice = inheritance_notice(rules, table))
    plan.notices.push_back(fmt::format("{}; {}", *notice, inheritance_fix(table.name)));
  return plan;
}

bool withholds_a_column(const std::vector<ShapeRule>& rules, const Table& table) {
  // Rules are judged one by one, since each sink has only some of them.
  return std::ranges::any_of(rules, [&](const ShapeRule& rule) {
    const TableRules alone{{rule}, table};
    return std::ranges::any_of(table.columns, [&](const Column& column) {
      return column.identity.is_uncertain && alone.hides_for_other_names(column);
    });
  });
}

}  // namespace tidemark
