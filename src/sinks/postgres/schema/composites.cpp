#include "sinks/postgres/schema/composites.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/numbers.h"
#include "pgwire/composite_reader.h"

namespace tidemark::replica {
namespace {

using postgres::Connection;
using Fields = std::vector<Composite::Field>;

constexpr const char* kFieldsDigestQuery = R"(
  WITH RECURSIVE reach (type) AS (
    SELECT atttypid FROM pg_attribute WHERE attrelid = $1 AND attnum = $2
    UNION
    SELECT below FROM reach JOIN pg_type t ON t.oid = type, LATERAL (
      VALUES (typbasetype), (typelem)
      UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid
      UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
    ) AS inside (below) WHERE below >= 16384)
  SELECT left(md5(coalesce(string_agg(attnum || ' ' || attname, ',' ORDER BY attnum, attname), '')), 16),
         coalesce(bool_or(attisdropped), false)
    FROM reach JOIN pg_type t ON t.oid = type JOIN pg_attribute ON attrelid = typrelid AND attnum > 0)";

// Asking for a type in a schema that the role may not use is an error.
bool has_type(Connection& sql, const std::string& type) {
  return type.find('.') == std::string::npos ||
         sql.query(
                "SELECT CASE WHEN EXISTS (SELECT FROM pg_namespace"
                "                          WHERE nspname = (parse_ident($1, false))[1]"
                "                            AND has_schema_privilege(oid, 'USAGE'))"
                "            THEN to_regtype($1) END IS NOT NULL",
                {type})
             .front()
             .flag(0);
}

// For a varchar or a numeric. Another scale would respell the values.
bool has_more_room(std::string_view held, std::string_view wanted) {
  const std::size_t open = wanted.find('(');
  const std::string_view base = wanted.substr(0, open);
  if (open == std::string_view::npos || (base != "character varying" && base != "numeric"))
    return false;
  if (!held.starts_with(wanted.substr(0, open + 1)))
    return held == std::string{base} + std::string{wanted.substr(wanted.find(')') + 1)};
  const auto size_and_rest = [open](std::string_view type) {
    const std::size_t end = type.find_first_of(",)");
    return std::pair{parse_integer<int>(type.substr(open + 1, end - open - 1)), type.substr(end)};
  };
  const auto [held_size, held_rest] = size_and_rest(held);
  const auto [wanted_size, wanted_rest] = size_and_rest(wanted);
  return held_size >= wanted_size && held_rest == wanted_rest;
}

// `wanted` has no type if the destination lacks it. Then whichever stands in for it reads its text.
bool can_hold(const Composite::Field& held, const Composite::Field& wanted) {
  const bool is_wider =
      held.type == "bigint" && (wanted.type == "integer" || wanted.type == "smallint");
  return held.type == wanted.type || held.type == "text" || is_wider ||
         has_more_room(held.type, wanted.type) || (wanted.type.empty() && held.name == wanted.name);
}

// Whether each of `held` stays. Fields keep their order and are added only at the end, so those
// that stay are the first of `wanted`. As many as can keep their names do. One that is taken to
// have been renamed may have been replaced, which the backfill mends.
std::vector<bool> choose_kept(const Fields& held, const Fields& wanted) {
  const auto worth = [&](std::size_t i, std::size_t j) -> std::size_t {
    if (j == wanted.size() || !can_hold(held[i], wanted[j])) return 0;
    if (held[i].name == wanted[j].name) return held.size() + 1;
    return held[i].type == wanted[j].type ? 1 : 0;
  };
  // The most that the fields from i on are worth, once j have stayed.
  std::vector best(held.size() + 1, std::vector<std::size_t>(wanted.size() + 1));
  const auto if_kept = [&](std::size_t i, std::size_t j) {
    return worth(i, j) == 0 ? 0 : worth(i, j) + best[i + 1][j + 1];
  };
  for (std::size_t i = held.size(); i-- > 0;) {
    for (std::size_t j = 0; j <= wanted.size(); ++j)
      best[i][j] = std::max(best[i + 1][j], if_kept(i, j));
  }
  std::vector<bool> kept(held.size());
  for (std::size_t i = 0, j = 0; i < held.size(); ++i) {
    kept[i] = best[i][j] > 0 && best[i][j] == if_kept(i, j);
    if (kept[i]) ++j;
  }
  return kept;
}

class Comparison {
 public:
  Comparison(Connection& sql, bool only_namesakes) : sql_{sql}, only_namesakes_{only_namesakes} {}

  void compare(const Composite* here, const Composite* source) {
    if (here == nullptr || source == nullptr || (only_namesakes_ && here->name != source->name) ||
        !seen_.insert(here->name).second)
      return;
    Fields wanted = source->fields;
    for (Composite::Field& field : wanted) {
      if (!has_type(sql_, field.type)) field.type.clear();
    }
    const std::vector<bool> kept = choose_kept(here->fields, wanted);
    CompositeChange change{here->name, here->table};
    std::map<std::string, std::string> renames;
    auto next = wanted.begin();
    for (std::size_t i = 0; i < kept.size(); ++i) {
      const Composite::Field& held = here->fields[i];
      if (!kept[i]) {
        change.drops.push_back(statement(*here, "DROP", held.name, ""));
        continue;
      }
      if (held.name != next->name) renames[held.name] = next->name;
      compare(held.composite.get(), next->composite.get());
      ++next;
    }
    add_renames(*here, renames, change);
    for (; next != wanted.end(); ++next)
      change.rest.push_back(
          statement(*here, "ADD", next->name, ' ' + (next->type.empty() ? "text" : next->type)));
    if (change.drops.empty() && change.rest.empty()) return;
    change.is_owned =
        sql_.query("SELECT pg_has_role(typowner, 'USAGE') FROM pg_type WHERE oid = $1::regtype",
                   {here->name})
            .front()
            .flag(0);
    changes_.push_back(std::move(change));
  }

  std::vector<CompositeChange> take() { return std::move(changes_); }

 private:
  static std::string statement(const Composite& type, std::string_view verb,
                               const std::string& field, const std::string& rest) {
    return fmt::format("ALTER {} {} {} {} {}{}", type.table == 0 ? "TYPE" : "TABLE", type.name,
                       verb, type.table == 0 ? "ATTRIBUTE" : "COLUMN", quote_identifier(field),
                       rest);
  }

  // A name that another field has yet to give up is freed first.
  static void add_renames(const Composite& type, const std::map<std::string, std::string>& renames,
                          CompositeChange& change) {
    const auto rename = [&](const std::string& from, const std::string& to) {
      change.rest.push_back(statement(type, "RENAME", from, " TO " + quote_identifier(to)));
    };
    std::map<std::string, std::string> moved;
    for (const auto& [from, to] : renames) {
      if (!renames.contains(to)) continue;
      const std::string stand_in = fmt::format("tidemark_{}", moved.size());
      rename(to, moved[to] = stand_in);
    }
    for (const auto& [from, to] : renames) rename(moved.contains(from) ? moved.at(from) : from, to);
  }

  Connection& sql_;
  bool only_namesakes_;
  std::set<std::string> seen_;
  std::vector<CompositeChange> changes_;
};

}  // namespace

std::vector<std::string> CompositeChange::statements() const {
  std::vector<std::string> all = drops;
  all.insert(all.end(), rest.begin(), rest.end());
  return all;
}

std::vector<CompositeChange> composite_changes(Connection& sql, const Target& target,
                                               const Column& column, bool only_namesakes) {
  if (!column.type->composite) return {};
  const postgres::Result type =
      sql.query("SELECT atttypid FROM pg_attribute WHERE attrelid = $1 AND attname = $2",
                {std::to_string(target.oid), column.name});
  if (type.empty()) return {};
  Comparison comparison{sql, only_namesakes};
  comparison.compare(postgres::read_composite(sql, type.front().oid(0)).get(),
                     column.type->composite.get());
  return comparison.take();
}

FieldsDigest digest_of_fields(Connection& sql, const Target& target, int column) {
  const postgres::Result found =
      sql.query(kFieldsDigestQuery, {std::to_string(target.oid), std::to_string(column)});
  return {found.front().text(0), found.front().flag(1)};
}

}  // namespace tidemark::replica
