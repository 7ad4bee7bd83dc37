#include "config/shape_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "config/collection_id.h"
#include "config/column_mask.h"
#include "config/column_naming.h"
#include "config/inherited_rules.h"
#include "core/digest.h"
#include "core/error.h"
#include "core/text.h"
#include "os/log.h"

namespace tidemark {
namespace {

bool names_any_column(const NamePattern& pattern, const Table& table) {
  return std::ranges::any_of(table.columns,
                             [&](const Column& c) { return names_column(pattern, table, c.name); });
}

// The patterns by which a rule says what is hidden.
std::vector<NamePattern> hiding_patterns(const ShapeRule& rule) {
  std::vector<NamePattern> patterns = rule.exclude;
  patterns.insert(patterns.end(), rule.include.begin(), rule.include.end());
  for (const auto& [pattern, mask] : rule.masks) patterns.push_back(pattern);
  for (const auto& [pattern, hiding] : rule.json_hidings) patterns.push_back(pattern);
  return patterns;
}

std::string path_text(const JsonHiding& hiding) {
  std::string text;
  for (const auto& step : hiding.path) text += step ? quote_identifier(*step) : "*";
  return text;
}

// What the rules say of one column.
struct Fate {
  std::string name;
  bool excluded = false;
  bool may_stay_in_key = true;
  std::optional<Mask> mask;
  std::vector<JsonHiding> json_hidings;

  [[nodiscard]] bool is_hidden() const { return excluded || mask || !json_hidings.empty(); }
  [[nodiscard]] bool can_be_key() const {
    return (!excluded || may_stay_in_key) && (!mask || mask->kind == Mask::Kind::Hash) &&
           json_hidings.empty();
  }
  // A hash still tells which values are equal, so it gives way to any other mask.
  void tighten(const Mask& other) {
    if (!mask || (mask->kind == Mask::Kind::Hash && other.kind != Mask::Kind::Hash)) mask = other;
  }
};

class ShapePlanner {
 public:
  ShapePlanner(const std::vector<ShapeRule>& rules, const Table& table) : table_{table} {
    const bool inherits = !table.originals.empty() && !is_declared_original(rules, table);
    for (const ShapeRule& rule : rules) {
      if (auto inherited = inherits ? inherited_rule(rule, table) : std::nullopt) {
        for (const NamePattern& pattern : hiding_patterns(*inherited))
          inherited_.insert(pattern.name);
        rules_.push_back(std::move(*inherited));
      }
      if (!rule.applies_to(table)) continue;
      rules_.push_back(rule);
      if (inherits) own_rules_.push_back(rule);
    }
  }

  ShapePlan plan(const Table& at_start, const NameBinding& binding) {
    ShapePlan plan{.source = table_.shared_from_this(), .shaped = table_.shared_from_this()};
    if (std::ranges::any_of(rules_, &ShapeRule::reads_values)) add_conditions(binding, plan);
    const Routes routes = bind_routes(at_start, binding, plan);
    const auto has_its_name = [this](const Routes::value_type& route) {
      return table_.columns[route.second].name == route.first;
    };
    if (std::ranges::none_of(rules_, touches_columns) && std::ranges::all_of(routes, has_its_name))
      return plan;

    if (table_.bson_column() && !id_member_hiding()) refuse_paths_into_id(rules_, table_);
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

  [[nodiscard]] bool hides_for_other_names(const Column& column) const {
    return !column.identity.other_names.empty() && fate_of(column).is_hidden() &&
           !fate_of({column.name}).is_hidden();
  }

  // The digest covers an HMAC under each mask's text and not the text, which may be a secret key.
  [[nodiscard]] std::string digest() const {
    // In the order of Mask::Kind.
    constexpr std::string_view kMaskLabels = "nchbp";
    std::string text;
    const auto add = [&](char label, const std::vector<NamePattern>& patterns) {
      for (const NamePattern& pattern : patterns) text += label + quote_identifier(pattern.name);
    };
    const auto add_mask = [&](const NamePattern& pattern, const Mask& mask) {
      const NamePattern effect{hmac_sha256(mask.text, "shape")};
      add(kMaskLabels[static_cast<std::size_t>(mask.kind)], {pattern, effect});
    };
    const auto add_expression = [&](char label, const Expression& expression) {
      add(label,
          {{expression.setting.string()}, {expression.reads_table_name ? table_.name.text() : ""}});
    };
    for (const ShapeRule& rule : rules_) {
      add('i', rule.include);
      add(rule.exclude_keeps_key ? 'E' : 'e', rule.exclude);
      add('k', rule.key);
      for (const auto& [from, to] : rule.rename) add('r', {{from}, {to}});
      for (const auto& [pattern, mask] : rule.masks) add_mask(pattern, mask);
      for (const auto& [pattern, hiding] : rule.json_hidings) {
        add('J', {pattern, {path_text(hiding)}});
        if (hiding.mask) add_mask(pattern, *hiding.mask);
      }
      if (rule.where) add_expression('w', *rule.where);
      for (const ComputedColumn& column : rule.computed) {
        add('v', {{column.name}, {column.type->name}});
        add_expression('=', *column.value);
      }
    }
    return text.empty() ? "" : hex(sha256(text)).substr(0, 16);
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
      const Fate fate = fate_of(table_.columns[i]);
      const bool in_key = std::ranges::count(key, i) > 0;
      if (in_key) require_usable_as_key(table_.columns[i], fate);
      if (hides_for_other_names(table_.columns[i])) add_notice(table_.columns[i], plan);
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
    plan.operations = operations_of(rules_, table_);
    for (const ShapeRule& rule : rules_) {
      if (rule.where) plan.filters.push_back(rule.where);
      // Where a name has gone to another column, to watch both misses no update.
      if (!rule.changed.empty()) plan.watched.push_back(columns_ever_named(rule.changed, table_));
    }
    for (const std::string& name : binding.names()) {
      ShapePlan::Input input;
      if (const auto column = binding.column_of(name)) {
        const Fate fate = fate_of(table_.columns[*column]);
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
    return std::ranges::any_of(rules_, [&](const ShapeRule& rule) {
      return (rule.where && rule.where->may_read(name)) ||
             std::ranges::any_of(rule.computed, reads_it);
    });
  }

  // A route on a computed column is bound through its expression.
  Routes bind_routes(const Table& at_start, const NameBinding& binding, ShapePlan& plan) const {
    std::set<std::string> names;
    for (const ShapeRule& rule : rules_) names.insert(rule.routed.begin(), rule.routed.end());
    for (const ShapeRule& rule : rules_) {
      for (const ComputedColumn& column : rule.computed) names.erase(column.name);
    }
    Routes routes;
    for (std::size_t i = 0; !names.empty() && i < at_start.columns.size(); ++i) {
      const Fate fate = fate_of(at_start.columns[i]);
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
    for (const ShapeRule& rule : rules_) {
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
    for (const ShapeRule& rule : rules_) {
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

  static Column shaped_column(Column column, const Fate& fate) {
    column.name = fate.name;
    column.key_only = fate.excluded;
    column.identity = {};
    if (!fate.json_hidings.empty()) {
      column.default_sql.reset();
      column.nullable = column.nullable || column.type->kind != TypeKind::Json;
    }
    return fate.mask ? masked_column(std::move(column), *fate.mask) : column;
  }

  [[nodiscard]] bool lists(const std::vector<NamePattern>& patterns,
                           const std::string& name) const {
    return std::ranges::any_of(patterns,
                               [&](const NamePattern& p) { return names_column(p, table_, name); });
  }

  // A column must not come into the list by a rename, so all its names must be in it. But a name
  // that no other column ever had can have been listed only for this one.
  [[nodiscard]] bool includes(const ShapeRule& rule, const Column& column,
                              const std::vector<std::string>& names) const {
    const auto is_listed_for_it = [&](const NamePattern& pattern) {
      return !pattern.regex && !column.identity.is_uncertain &&
             std::ranges::count(names, pattern.name) > 0 &&
             !column.identity.shared_names.contains(pattern.name);
    };
    return rule.include.empty() || std::ranges::any_of(rule.include, is_listed_for_it) ||
           std::ranges::all_of(names, [&](const auto& name) { return lists(rule.include, name); });
  }

  // Of the masks for one name, the last counts.
  [[nodiscard]] std::optional<Mask> mask_for(const std::string& name) const {
    Fate fate;
    for (const ShapeRule& rule : rules_) {
      for (const auto& [pattern, mask] : rule.masks) {
        if (!names_column(pattern, table_, name)) continue;
        if (!rule.is_borrowed) fate.mask.reset();
        fate.tighten(mask);
      }
    }
    return fate.mask;
  }

  [[nodiscard]] Fate fate_of(const Column& column) const {
    std::vector<std::string> names{column.name};
    std::ranges::copy(column.identity.other_names, std::back_inserter(names));
    Fate fate{column.name};
    for (const ShapeRule& rule : rules_) {
      if (std::ranges::any_of(names, [&](const auto& name) { return lists(rule.exclude, name); }) ||
          !includes(rule, column, names)) {
        fate.excluded = true;
        fate.may_stay_in_key = fate.may_stay_in_key && rule.exclude_keeps_key;
      }
      for (const auto& [from, to] : rule.rename) {
        if (names_column({from}, table_, column.name)) fate.name = to;
      }
      for (const auto& [pattern, hiding] : rule.json_hidings) {
        if (std::ranges::any_of(
                names, std::bind_front(names_column, std::cref(pattern), std::cref(table_))))
          fate.json_hidings.push_back(hiding);
      }
    }
    for (const std::string& name : names) {
      if (const auto mask = mask_for(name)) fate.tighten(*mask);
    }
    // To mask what may be a plain column would invent its value.
    if (column.identity.is_uncertain && fate.mask && !mask_for(column.name)) {
      fate.excluded = true;
      fate.may_stay_in_key = false;
    }
    if (column.type) fit_to_type(*column.type, fate);
    return fate;
  }

  void fit_to_type(const Type& type, Fate& fate) const {
    if (type.source_name == kBson) {
      if (const auto hiding = id_member_hiding()) fate.json_hidings.push_back(*hiding);
    }
    // What a path meant cannot be told in a column that has been given another type.
    if (!fate.json_hidings.empty() && !may_hold_json(type)) fate.tighten({});
    if (fate.mask) fate.mask = fitted_mask(*fate.mask, type);
  }

  [[nodiscard]] std::optional<JsonHiding> id_member_hiding() const {
    const Fate id = fate_of({"_id"});
    return hiding_of_id_member(id.excluded, id.mask);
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
    for (const ShapeRule& rule : rules_) {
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

  [[nodiscard]] bool can_be_key_by_own_rules(const Column& column) const {
    Table alone = table_;
    alone.originals.clear();
    return ShapePlanner{own_rules_, alone}.fate_of(column).can_be_key();
  }

  void require_usable_as_key(const Column& column, const Fate& fate) const {
    if (fate.can_be_key() || std::ranges::any_of(rules_, &ShapeRule::is_borrowed)) return;
    if (column.identity.is_uncertain) {
      throw UnusableChange{
          table_.name,
          fmt::format("key column {} in a change to {} cannot be told from a hidden one",
                      display_identifier(column.name), table_.name.text())};
    }
    if (inherited_.contains(column.name) && can_be_key_by_own_rules(column)) {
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
    const OpSet operations = operations_of(rules_, table_);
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
  std::vector<ShapeRule> rules_;
  // For a table that inherits, those of `rules_` that are not inherited.
  std::vector<ShapeRule> own_rules_;
  // The names of the columns that are hidden because of the table's originals.
  std::set<std::string> inherited_;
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
    const ShapePlanner planner{{rule}, table};
    return std::ranges::any_of(table.columns, [&](const Column& column) {
      return column.identity.is_uncertain && planner.hides_for_other_names(column);
    });
  });
}

bool names_a_column(const std::vector<ShapeRule>& rules, const Table& table) {
  return std::ranges::any_of(rules, [&](const ShapeRule& rule) {
    return rule.applies_to(table) &&
           std::ranges::any_of(hiding_patterns(rule), [&](const NamePattern& pattern) {
             return names_any_column(pattern, table);
           });
  });
}

std::string digest_of_rules(const std::vector<ShapeRule>& rules, const Table& table) {
  return ShapePlanner{rules, table}.digest();
}

void require_rules_to_match(const std::vector<ShapeRule>& rules,
                            const std::vector<std::shared_ptr<const Table>>& tables,
                            const std::vector<std::shared_ptr<const Table>>& past) {
  const auto complain = [](bool is_regex, const std::string& problem) {
    if (!is_regex) throw UsageError{problem, "correct the name, or remove it"};
    log::warn_once(problem);
  };
  std::vector<std::shared_ptr<const Table>> ever = tables;
  ever.insert(ever.end(), past.begin(), past.end());
  for (const ShapeRule& rule : rules) {
    for (const TablePattern& pattern : rule.tables) {
      if (std::ranges::any_of(ever, [&](const auto& t) { return is_or_was_among(*t, {pattern}); }))
        continue;
      complain(pattern.is_regex(),
               fmt::format("shape lists {}, which this sink does not get", pattern.text()));
    }
    const auto require_among = [&](const NamePattern& column, const auto& shapes) {
      if (std::ranges::any_of(shapes, [&](const auto& table) {
            return rule.applies_to(*table) && names_any_column(column, *table);
          })) {
        return;
      }
      if (!column.regex && !shapes.empty() && shapes.front()->bson_column())
        refuse_bare_field(column.name);
      complain(column.regex.has_value(),
               fmt::format("shape names column {}, which none of its tables has", column.name));
    };
    for (const NamePattern& column : hiding_patterns(rule)) require_among(column, ever);
    for (const NamePattern& column : rule.key) require_among(column, tables);
    for (const auto& [from, to] : rule.rename) require_among({from}, tables);
  }
}

}  // namespace tidemark
