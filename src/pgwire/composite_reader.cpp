#include "pgwire/composite_reader.h"

namespace tidemark::postgres {
namespace {

constexpr Oid kFirstOfUsers = 16'384;

constexpr const char* kFieldsQuery = R"(
  WITH RECURSIVE reach (type) AS (
    SELECT $1::oid
    UNION
    SELECT below FROM reach JOIN pg_type t ON t.oid = type, LATERAL (
      VALUES (typbasetype), (typelem)
      UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
    ) AS inside (below) WHERE below <> 0)
  SELECT format('%s.%I', typnamespace::regnamespace, typname),
         CASE relkind WHEN 'c' THEN 0::oid ELSE typrelid END,
         attname,
         concat((SELECT y.typnamespace::regnamespace || '.' FROM pg_type y
                  WHERE y.oid = atttypid AND y.typnamespace <> 'pg_catalog'::regnamespace
                    AND pg_type_is_visible(y.oid)), format_type(atttypid, atttypmod)),
         atttypid
    FROM reach, LATERAL (SELECT * FROM pg_type WHERE oid = type OFFSET 0) t,
         LATERAL (SELECT relkind FROM pg_class WHERE oid = typrelid OFFSET 0) c
    LEFT JOIN LATERAL (SELECT * FROM pg_attribute
                        WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped OFFSET 0) a ON true
   ORDER BY attnum)";

}  // namespace

std::shared_ptr<const Composite> read_composite(Connection& sql, Oid type) {
  if (type < kFirstOfUsers) return nullptr;
  const Result fields = sql.query(kFieldsQuery, {std::to_string(type)});
  if (fields.empty()) return nullptr;
  auto composite =
      std::make_shared<Composite>(Composite{fields.front().text(0), fields.front().oid(1)});
  for (const ResultRow& row : fields) {
    if (!row.is_null(2))
      composite->fields.push_back({row.text(2), row.text(3), read_composite(sql, row.oid(4))});
  }
  return composite;
}

}  // namespace tidemark::postgres
