#include "sinks/postgres/writers.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tidemark::replica {
namespace {

using postgres::Connection;
using postgres::Result;
using postgres::ResultRow;

constexpr const char* kNowQuery = "SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::int8";

constexpr const char* kProgressTablesQuery = R"(
  SELECT c.oid, nspname, relname, obj_description(c.oid, 'pg_class'),
         has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
           AND NOT row_security_active(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
   WHERE relkind = 'r' AND relpersistence = 'p'
     AND c.oid IN (SELECT attrelid FROM pg_attribute
                    WHERE attname IN ('writer', 'id', 'position', 'tables') AND attnum > 0
                    GROUP BY 1 HAVING count(*) = 4))";

// What one progress table says.
struct Record {
  Oid oid = 0;
  TableName table;
  Register registered;
  std::map<std::string, Claims> rows;
};

std::vector<Record> read_records(Connection& sql, const TableName& progress_table) {
  std::vector<Record> records;
  std::set<std::string> written;
  for (const ResultRow& table : sql.query(kProgressTablesQuery)) {
    Record& record =
        records.emplace_back(Record{table.oid(0),
                                    {table.text(1), table.text(2)},
                                    parse_register(table.text(3)).value_or(Register{})});
    if (!table.flag(4)) continue;
    for (const ResultRow& row :
         sql.query(fmt::format("SELECT writer, tables FROM {}", record.table.sql()))) {
      record.rows[row.text(0)] = parse_claims(row.text(1)).value_or(Claims{});
      for (const auto& claim : record.rows[row.text(0)]) written.insert(claim.first);
    }
  }
  // A pipeline's copy of its source's progress table speaks of another database.
  std::erase_if(records, [&](const Record& record) {
    return record.table != progress_table && written.contains(record.table.text());
  });
  return records;
}

// Locks and reads the register. Nothing if the role does not own the table, or its comment is not a
// register.
std::optional<Register> lock_register(Connection& sql, const TableName& progress_table) {
  const std::string table = progress_table.sql();
  sql.query("SELECT pg_advisory_xact_lock(hashtext('tidemark'), hashtext($1))", {table});
  const Result owned = sql.query(
      "SELECT obj_description(oid, 'pg_class') FROM pg_class"
      " WHERE oid = $1::regclass AND pg_has_role(relowner, 'USAGE')",
      {table});
  return owned.empty() ? std::nullopt : parse_register(owned.front().text(0));
}

void store_register(Connection& sql, const TableName& progress_table, const Register& writers) {
  sql.query(fmt::format("COMMENT ON TABLE {} IS {}", progress_table.sql(),
                        postgres::quote_literal(register_text(writers))));
}

}  // namespace

Writers::Writers(Connection& sql, const TableName& progress_table, const std::string& writer)
    : now_{sql.query(kNowQuery).front().number<std::uint64_t>(0)} {
  for (Record& record : read_records(sql, progress_table)) {
    if (record.table == progress_table) home_ = record.oid;
    for (auto& [name, claims] : record.rows) {
      if (name == writer && record.table == progress_table) {
        stored_ = std::move(claims);
      } else if (!claims.empty()) {
        record.registered[name] = {std::move(claims)};
      }
    }
    for (auto& [name, entry] : record.registered) {
      if (name == writer) {
        was_dropped_ = entry.dropped_at.has_value();
        remembered_.merge(entry.claims);
        continue;
      }
      for (const auto& claim : entry.claims)
        others_.insert({claim.first, {name, entry.dropped_at}});
    }
  }
  for (const Claims* const claims : {&stored_, &remembered_}) {
    for (const auto& [name, claim] : *claims) {
      if (claim.home == home_) by_oid_.emplace(claim.oid, claim);
    }
  }
}

// A table keeps its history when it is renamed, and when the whole database is restored.
const Claim* Writers::earlier_claim(const Target& target) const {
  for (const Claims* const claims : {&stored_, &remembered_}) {
    const auto named = claims->find(target.name.text());
    if (named != claims->end() && (named->second.oid == target.oid || named->second.home != home_))
      return &named->second;
  }
  const auto renamed = by_oid_.find(target.oid);
  return renamed == by_oid_.end() ? nullptr : &renamed->second;
}

Claim Writers::claim_on_empty(Oid table) const {
  return {.oid = table, .home = home_, .since = now_, .load = Claim::Load{}};
}

Claim Writers::claim_on(Connection& sql, const Target& target) const {
  const std::string name = target.name.text();
  if (const auto ours = stored_.find(name);
      ours != stored_.end() && ours->second.oid == target.oid) {
    Claim claim = ours->second;
    claim.home = home_;
    return claim;
  }
  Claim claim = claim_on_empty(target.oid);
  if (!target.has_rows(sql)) return claim;
  const Claim* const earlier = earlier_claim(target);
  claim.held_rows = earlier == nullptr || earlier->held_rows;
  if (earlier != nullptr) claim.since = earlier->since;
  // Some of its rows may be ours, unless the pipeline that wrote them was dropped.
  const bool is_known = earlier != nullptr || remembered_.contains(name);
  if (stored_.contains(name) || (is_known && !was_dropped_)) claim.load.reset();
  return claim;
}

bool Writers::remembers(const Target& target) const {
  return stored_.empty() && earlier_claim(target) != nullptr;
}

std::optional<std::string> Writers::other_writer(const Target& target, const Claim& claim) const {
  for (const TableName& relative : target.family) {
    for (auto [other, end] = others_.equal_range(relative.text()); other != end; ++other) {
      if (other->second.dropped_at.value_or(UINT64_MAX) > claim.since) return other->second.writer;
    }
  }
  return std::nullopt;
}

void register_writer(Connection& sql, const TableName& progress_table, const std::string& writer,
                     const Claims& claims, bool is_dropped) {
  std::optional<Register> writers = lock_register(sql, progress_table);
  if (!writers) return;
  Registration entry{claims};
  for (auto& [name, claim] : entry.claims) {
    claim.mark.reset();
    claim.load.reset();
    claim.layout.reset();
  }
  // The rows of a table that has left the config are still there.
  Registration& registered = (*writers)[writer];
  entry.claims.insert(registered.claims.begin(), registered.claims.end());
  if (is_dropped) entry.dropped_at = sql.query(kNowQuery).front().number<std::uint64_t>(0);
  if (std::exchange(registered, entry) == entry) return;
  store_register(sql, progress_table, *writers);
}

void rename_in_register(Connection& sql, const TableName& progress_table, const std::string& from,
                        const std::string& to) {
  std::optional<Register> writers = lock_register(sql, progress_table);
  if (!writers || !writers->contains(from)) return;
  writers->insert_or_assign(to, std::move(writers->extract(from).mapped()));
  store_register(sql, progress_table, *writers);
}

}  // namespace tidemark::replica
