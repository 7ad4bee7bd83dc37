#include "sources/postgres/documents/used_code.h"

#include <algorithm>
#include <vector>

#include "sources/postgres/documents/sql_mentions.h"

namespace tidemark::postgres {
namespace {

// These three give rows of whether it is a function, and its OID. The first two take a name and the
// schemas to look in.
constexpr const char* kRelationNamed = R"(
  SELECT false, c.oid FROM unnest($2::name[]) WITH ORDINALITY AS path (entry, place)
    JOIN pg_namespace n ON nspname = CASE entry WHEN '$user' THEN current_user ELSE entry END
    JOIN pg_class c ON relnamespace = n.oid AND relname = $1::name
   ORDER BY has_schema_privilege(n.oid, 'USAGE') DESC, place LIMIT 1)";

// With $3, only those that take a row.
constexpr const char* kFunctionsNamed = R"(
  SELECT true, p.oid FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
   WHERE proname = ANY ($1::name[]) AND p.oid >= 16384
     AND nspname = ANY (array_replace($2::name[], '$user', current_user))
     AND (NOT $3 OR (SELECT typtype IN ('c', 'p') FROM pg_type WHERE oid = proargtypes[0])))";

// The catalog knows what a view uses, and a function in BEGIN ATOMIC.
constexpr const char* kDependencies = R"(
  SELECT DISTINCT refclassid = 'pg_proc'::regclass, refobjid FROM pg_depend
   WHERE classid = $1::regclass AND objid = $2 AND refobjid >= 16384
     AND refclassid IN ('pg_proc'::regclass, 'pg_class'::regclass))";

constexpr const char* kRelation = R"(
  SELECT nspname, relname, relkind IN ('r', 'p', 'm', 'f') AND NOT relispartition,
         (SELECT oid FROM pg_rewrite WHERE ev_class = c.oid AND rulename = '_RETURN' AND relkind = 'v'),
         relispartition
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = $1 AND c.oid >= 16384)";

constexpr const char* kFunction = R"(
  SELECT prosrc, lanname IN ('sql', 'plpgsql', 'c', 'internal'),
         (SELECT substr(setting, length('search_path=') + 1) FROM unnest(proconfig) AS setting
           WHERE starts_with(setting, 'search_path='))
    FROM pg_proc p JOIN pg_language l ON l.oid = prolang
   WHERE p.oid = $1 AND NOT EXISTS (
     SELECT FROM pg_depend WHERE classid = p.tableoid AND objid = p.oid AND deptype = 'e'))";

constexpr const char* kDigests = R"(
  SELECT md5(coalesce(string_agg(md5(definition), '' ORDER BY id), '')),
         md5(coalesce(string_agg(version::text, ' ' ORDER BY id), ''))
    FROM (SELECT oid, concat(prosrc, prosqlbody, proargdefaults, proisstrict, proconfig), xmin
            FROM pg_proc WHERE oid = ANY ($1::oid[])
          UNION ALL SELECT ev_class, ev_action::text, xmin FROM pg_rewrite WHERE oid = ANY ($2::oid[])
         ) AS code (id, definition, version))";

constexpr const char* kAllVersions = R"(
  SELECT md5(coalesce(string_agg(version::text, ' ' ORDER BY id), ''))
    FROM (SELECT oid, xmin, pronamespace FROM pg_proc WHERE oid >= 16384
          UNION ALL SELECT r.oid, r.xmin, relnamespace FROM pg_rewrite r
                      JOIN pg_class c ON c.oid = ev_class WHERE r.oid >= 16384 AND relkind = 'v'
         ) AS code (id, version, schema)
   WHERE NOT pg_is_other_temp_schema(schema))";

using SearchPath = std::vector<std::string>;

class CodeWalk {
 public:
  explicit CodeWalk(Connection& sql) : sql_{sql} {}

  UsedCode from(const std::string& query) {
    const Result setting =
        sql_.query("SELECT reset_val FROM pg_settings WHERE name = 'search_path'");
    add_mentioned(mentions_in(query), schemas_in(setting.front().text(0)));
    // The server can say exactly which tables the query itself reads.
    for (Use& use : waiting_) use.is_by_query = true;
    while (!waiting_.empty()) {
      const Use use = std::move(waiting_.back());
      waiting_.pop_back();
      if (!seen_.insert(use).second) continue;
      use.is_function ? visit_function(use) : visit_relation(use);
    }
    const Result digests = sql_.query(kDigests, {oid_array(functions_), oid_array(rules_)});
    found_.digest = digests.front().text(0);
    found_.versions =
        found_.is_dynamic ? sql_.query(kAllVersions).front().text(0) : digests.front().text(1);
    return std::move(found_);
  }

 private:
  struct Use {
    bool is_function = false;
    Oid oid = 0;
    // The caller's, which a function inherits unless it sets its own.
    SearchPath path;
    bool is_by_query = false;

    friend auto operator<=>(const Use&, const Use&) = default;
  };

  static std::string oid_array(const std::set<Oid>& oids) {
    return array_literal(std::vector<Oid>{oids.begin(), oids.end()});
  }

  static std::string name_array(const std::vector<std::string>& names) {
    std::string text;
    for (const std::string& name : names) {
      text += text.empty() ? "\"" : ",\"";
      for (const char c : name)
        text += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
      text += '"';
    }
    return '{' + text + '}';
  }

  void add(const Result& objects, const SearchPath& path) {
    for (const ResultRow& row : objects) waiting_.push_back({row.flag(0), row.oid(1), path});
  }

  void add_mentioned(const SqlMentions& mentions, const SearchPath& path) {
    const auto schemas_for = [&](const TableName& name) {
      return name_array(name.schema.empty() ? path : SearchPath{name.schema});
    };
    for (const TableName& name : mentions.relations)
      add(sql_.query(kRelationNamed, {name.table, schemas_for(name)}), path);
    for (const TableName& name : mentions.calls)
      add(sql_.query(kFunctionsNamed, {name_array({name.table}), schemas_for(name), "false"}),
          path);
    if (mentions.fields.empty()) return;
    const std::vector<std::string> fields{mentions.fields.begin(), mentions.fields.end()};
    add(sql_.query(kFunctionsNamed, {name_array(fields), name_array(path), "true"}), path);
  }

  void visit_relation(const Use& use) {
    for (const ResultRow& row : sql_.query(kRelation, {std::to_string(use.oid)})) {
      if (row.flag(2) && !use.is_by_query) found_.tables.insert({row.text(0), row.text(1)});
      if (row.flag(4) && !use.is_by_query) found_.names_partition = true;
      if (row.is_null(3)) continue;
      rules_.insert(row.oid(3));
      add(sql_.query(kDependencies, {"pg_rewrite", row.text(3)}), use.path);
    }
  }

  void visit_function(const Use& use) {
    const std::string oid = std::to_string(use.oid);
    for (const ResultRow& row : sql_.query(kFunction, {oid})) {
      functions_.insert(use.oid);
      const SearchPath path = row.is_null(2) ? use.path : schemas_in(row.text(2));
      const SqlMentions mentions = mentions_in(row.flag(1) ? row.text(0) : as_dynamic(row.text(0)));
      if (mentions.is_dynamic) found_.is_dynamic = true;
      add_mentioned(mentions, path);
      add(sql_.query(kDependencies, {"pg_proc", oid}), path);
    }
  }

  // A body in another language keeps its SQL in strings, of either kind.
  static std::string as_dynamic(std::string body) {
    std::ranges::replace(body, '"', '\'');
    return "EXECUTE " + body;
  }

  Connection& sql_;
  std::vector<Use> waiting_;
  std::set<Use> seen_;
  std::set<Oid> functions_;
  // Those of the views.
  std::set<Oid> rules_;
  UsedCode found_;
};

}  // namespace

UsedCode find_used_code(Connection& sql, const std::string& query) {
  return CodeWalk{sql}.from(query);
}

}  // namespace tidemark::postgres
