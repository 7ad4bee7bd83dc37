#include "pipeline/shape_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.h"
#include "core/error.h"
#include "core/text.h"
#include "os/log.h"

namespace tidemark {
namespace {

bool names_column(const NamePattern& pattern, const Table& table, const Column& column) {
  if (!pattern.regex) return pattern.matches(column.name);
  const auto matches_in = [&](const TableName& name) {
    return pattern.matches(fmt::format("{}.{}.{}", name.schema, name.table, column.name));
  };
  return matches_in(table.name) || std::ranges::any_of(table.ancestors, matches_in);
}

bool names_any_column(const NamePattern& pattern, const Table& table) {
  return std::ranges::any_of(table.columns,
                             [&](const Column& c) { return names_column(pattern, table, c); });
}

std::vector<NamePattern> secrets_of(const ShapeRule& rule) {
  std::vector<NamePattern> secrets = rule.exclude;
  for (const auto& [pattern, mask] : rule.masks) secrets.push_back(pattern);
  return secrets;
}

// What the rules say of one column.
struct Fate {
  std::string name;
  bool excluded = false;
  bool may_stay_in_key = true;
  std::optional<Mask> mask;
};

class ShapePlanner {
 public:
  ShapePlanner(const std::vector<ShapeRule>& rules, const Table& table) : table_{table} {
    std::ranges::copy_if(rules, std::back_inserter(rules_),
                         [&](const ShapeRule& rule) { return rule.applies_to(table); });
  }

  ShapePlan plan(const Table& at_start) {
    ShapePlan plan{.source = table_.shared_from_this(), .shaped = table_.shared_from_this()};
    if (std::ranges::none_of(rules_, touches_columns)) return plan;
    refuse_renamed_secret(at_start);

    const std::vector<std::size_t> chosen = chosen_key();
    plan.has_chosen_key = !chosen.empty();
    const std::vector<std::size_t>& key = chosen.empty() ? table_.key : chosen;
    const std::vector<std::size_t>& declared = chosen.empty() ? table_.declared_key : chosen;

    const auto shaped = std::make_shared<Table>(table_);
    shaped->columns.clear();
    for (std::size_t i = 0; i < table_.columns.size(); ++i) {
      const Fate fate = fate_of(table_.columns[i]);
      const bool in_key = std::ranges::count(key, i) > 0;
      if (in_key) require_usable_as_key(table_.columns[i], fate);
      const bool stays_in_key =
          fate.may_stay_in_key && (in_key || std::ranges::count(declared, i) > 0);
      if (fate.excluded && !stays_in_key) continue;
      if (shaped->find(fate.name)) {
        throw UsageError{fmt::format("{} would have two columns named {}", table_.name.text(),
                                     display_identifier(fate.name)),
                         "change rename in the sink's shape"};
      }
      shaped->columns.push_back(shaped_column(table_.columns[i], fate));
      plan.origins.push_back({i, fate.mask});
    }
    shaped->key = indexes_in(plan, key);
    shaped->declared_key = indexes_in(plan, declared);
    if (shaped->declared_key.size() != declared.size()) shaped->declared_key = shaped->key;
    std::ranges::sort(shaped->key);
    shaped->deferrable_key = table_.deferrable_key && chosen.empty();
    plan.shaped = shaped;
    if (plan.has_chosen_key && &table_ == &at_start) require_key_in_identity(chosen);
    return plan;
  }

  [[nodiscard]] bool hides(const Column& column) const {
    const Fate fate = fate_of(column);
    return fate.excluded || fate.mask;
  }

  // A hash's key is secret, so its effect stands for it.
  [[nodiscard]] std::string digest() const {
    // In the order of Mask::Kind.
    constexpr std::string_view kMaskLabels = "nch";
    std::string text;
    const auto add = [&](char label, const std::vector<NamePattern>& patterns) {
      for (const NamePattern& pattern : patterns) text += label + quote_identifier(pattern.name);
    };
    for (const ShapeRule& rule : rules_) {
      add('i', rule.include);
      add(rule.exclude_keeps_key ? 'E' : 'e', rule.exclude);
      add('k', rule.key);
      for (const auto& [from, to] : rule.rename) add('r', {{from}, {to}});
      for (const auto& [pattern, mask] : rule.masks) {
        const NamePattern effect{hmac_sha256(mask.text, "shape")};
        add(kMaskLabels[static_cast<std::size_t>(mask.kind)], {pattern, effect});
      }
    }
    return text.empty() ? "" : hex(sha256(text)).substr(0, 16);
  }

 private:
  static bool touches_columns(const ShapeRule& rule) {
    return !rule.include.empty() || !rule.exclude.empty() || !rule.rename.empty() ||
           !rule.masks.empty() || !rule.key.empty();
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
    static const auto text = std::make_shared<Type>(Type{.name = "text", .standard_name = "text"});
    column.name = fate.name;
    column.key_only = fate.excluded;
    if (!fate.mask) return column;
    column.default_sql.reset();
    if (fate.mask->kind == Mask::Kind::Null) {
      column.nullable = true;
    } else {
      column.type = text;
      column.type_modifier = -1;
    }
    return column;
  }

  [[nodiscard]] Fate fate_of(const Column& column) const {
    const auto names_it = [&](const NamePattern& p) { return names_column(p, table_, column); };
    Fate fate{column.name};
    for (const ShapeRule& rule : rules_) {
      if (std::ranges::any_of(rule.exclude, names_it) ||
          (!rule.include.empty() && std::ranges::none_of(rule.include, names_it))) {
        fate.excluded = true;
        fate.may_stay_in_key = fate.may_stay_in_key && rule.exclude_keeps_key;
      }
      if (rule.rename.contains(column.name)) fate.name = rule.rename.at(column.name);
      for (const auto& [pattern, mask] : rule.masks) {
        if (names_it(pattern)) fate.mask = mask;
      }
    }
    return fate;
  }

  [[nodiscard]] std::vector<std::size_t> chosen_key() const {
    std::vector<std::size_t> key;
    for (const ShapeRule& rule : rules_) {
      if (!rule.key.empty()) key.clear();
      for (const NamePattern& pattern : rule.key) {
        if (!pattern.regex && !table_.find(pattern.name)) {
          throw StopError{fmt::format("{} lacks {}, which is in the sink's key", table_.name.text(),
                                      display_identifier(pattern.name)),
                          "correct key in the sink's shape"};
        }
        for (std::size_t i = 0; i < table_.columns.size(); ++i) {
          if (names_column(pattern, table_, table_.columns[i]) && std::ranges::count(key, i) == 0) {
            key.push_back(i);
          }
        }
      }
    }
    return key;
  }

  void require_usable_as_key(const Column& column, const Fate& fate) const {
    const bool hidden = fate.excluded && !fate.may_stay_in_key;
    if (!hidden && (!fate.mask || fate.mask->kind == Mask::Kind::Hash)) return;
    throw UsageError{fmt::format("{} is in the key of {}, and the sink's shape {} it",
                                 display_identifier(column.name), table_.name.text(),
                                 hidden ? "excludes" : "masks"),
                     "mask it with a hash, choose another key, or set exclude_keeps_key = true"};
  }

  void require_key_in_identity(const std::vector<std::size_t>& key) const {
    const OpSet operations = operations_of(rules_, table_);
    if (table_.logs_whole_rows || !(operations.has(Op::Update) || operations.has(Op::Delete)))
      return;
    for (const std::size_t column : key) {
      if (std::ranges::count(table_.key, column) > 0) continue;
      throw StopError{
          fmt::format("the sink keys {} by {}, which its updates and deletes do not carry",
                      table_.name.text(), display_identifier(table_.columns[column].name)),
          fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL; or, if it is only inserted into, set "
                      "operations = [\"read\", \"insert\"] in the sink's shape",
                      table_.name.sql())};
    }
  }

  // The stream cannot tell a renamed column from one dropped and another added.
  void refuse_renamed_secret(const Table& at_start) const {
    const auto stranger = std::ranges::find_if(table_.columns, [&](const Column& column) {
      return !at_start.find(column.name) && !hides(column);
    });
    const auto secret = std::ranges::find_if(at_start.columns, [&](const Column& column) {
      return !table_.find(column.name) && hides(column);
    });
    if (stranger == table_.columns.end() || secret == at_start.columns.end()) return;
    throw StopError{fmt::format("{} has column {} and lacks {}, which is excluded or masked, so "
                                "the one may be the other renamed",
                                table_.name.text(), display_identifier(stranger->name),
                                display_identifier(secret->name)),
                    kRenamedSecretFix};
  }

  const Table& table_;
  std::vector<ShapeRule> rules_;
};

}  // namespace

ShapePlan plan_shape(const std::vector<ShapeRule>& rules, const Table& table,
                     const Table& at_start) {
  return ShapePlanner{rules, table}.plan(at_start);
}

bool hides_column(const std::vector<ShapeRule>& rules, const Table& table, const Column& column) {
  return ShapePlanner{rules, table}.hides(column);
}

std::string digest_of_rules(const std::vector<ShapeRule>& rules, const Table& table) {
  return ShapePlanner{rules, table}.digest();
}

void require_rules_to_match(const std::vector<ShapeRule>& rules,
                            const std::vector<std::shared_ptr<const Table>>& tables) {
  const auto complain = [](bool is_regex, const std::string& problem) {
    if (!is_regex) throw UsageError{problem, "correct the name, or remove it"};
    log::warn_once(problem);
  };
  for (const ShapeRule& rule : rules) {
    for (const TablePattern& pattern : rule.tables) {
      if (std::ranges::any_of(tables, [&](const auto& t) { return t->is_among({pattern}); }))
        continue;
      complain(pattern.is_regex(),
               fmt::format("shape lists {}, which this sink does not get", pattern.text()));
    }
    std::vector<NamePattern> columns = secrets_of(rule);
    columns.insert(columns.end(), rule.include.begin(), rule.include.end());
    columns.insert(columns.end(), rule.key.begin(), rule.key.end());
    for (const auto& [from, to] : rule.rename) columns.push_back({from});
    for (const NamePattern& column : columns) {
      if (std::ranges::any_of(tables, [&](const auto& table) {
            return rule.applies_to(*table) && names_any_column(column, *table);
          })) {
        continue;
      }
      complain(column.regex.has_value(),
               fmt::format("shape names column {}, which none of its tables has", column.name));
    }
  }
}

}  // namespace tidemark
