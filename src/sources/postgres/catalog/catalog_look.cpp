#include "sources/postgres/catalog/catalog_look.h"

#include <fmt/core.h>

#include "sources/postgres/server.h"

namespace tidemark::postgres {
namespace {

// The slot's catalog_xmin is below every transaction that was open where its changes begin. Going
// through JSON reads the column lists that only newer servers have.
constexpr const char* kLookQuery =
    "WITH RECURSIVE line (oid) AS (SELECT unnest($1::oid[]) UNION"
    "  SELECT inhparent FROM line JOIN pg_class c USING (oid) JOIN pg_inherits ON inhrelid = c.oid"
    "   WHERE relispartition)"
    "SELECT c.oid, nspname, relname,"
    "       coalesce((SELECT inhparent FROM pg_inherits"
    "                  WHERE inhrelid = c.oid AND relispartition), 0),"
    "       attnum, attname, a.xmin,"
    "       age(a.xmin) > (SELECT age(catalog_xmin) FROM pg_replication_slots"
    "                       WHERE slot_name = $2),"
    "       attisdropped,"
    "       attgenerated = '' AND NOT EXISTS (SELECT FROM pg_publication_rel r"
    "         JOIN pg_publication p ON p.oid = prpubid WHERE pubname = $3 AND prrelid = c.oid AND"
    "           attnum::text <> ALL (regexp_split_to_array(to_jsonb(r) ->> 'prattrs', '[^0-9]+'))),"
    "       CASE WHEN attnum = ANY (k.indkey) THEN atttypid ELSE 0 END"
    "  FROM line JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace"
    "  LEFT JOIN pg_attribute a ON attrelid = c.oid AND attnum > 0"
    "  LEFT JOIN pg_index k ON indrelid = c.oid AND indisprimary";

}  // namespace

CatalogLook look_at_columns(Connection& sql, const std::vector<Oid>& tables,
                            const std::string& slot, const std::string& publication) {
  CatalogLook look;
  for (const ResultRow& row : sql.query(kLookQuery, {array_literal(tables), slot, publication})) {
    CatalogLook::Relation& table = look.tables[row.oid(0)];
    table.name = {row.text(1), row.text(2)};
    table.parent = row.oid(3);
    if (row.is_null(4)) continue;
    table.attributes.push_back({.number = row.number<int>(4),
                                .name = row.text(5),
                                .version = row.number<Xid>(6),
                                .predates_slot = row.flag(7),
                                .dropped = row.flag(8),
                                .is_surely_sent = row.flag(9),
                                .key_type = row.oid(10)});
  }
  // Asked afterwards, so that it is beyond every commit that the look shows.
  look.at = sql.query(fmt::format("SELECT {}", kInsertedWalEnd)).front().lsn(0);
  return look;
}

bool comes_from(const Result& reply, const Table& table, const std::vector<std::size_t>& columns) {
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Result::Origin origin = reply.origin(static_cast<int>(i));
    if (origin.table != table.oid || origin.column != table.columns[columns[i]].identity.number)
      return false;
  }
  return true;
}

}  // namespace tidemark::postgres
