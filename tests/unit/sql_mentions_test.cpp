#include "sources/postgres/documents/sql_mentions.h"

#include <gmock/gmock.h>

namespace tidemark::postgres {
namespace {

std::string tables_in(std::string_view sql) {
  std::string names;
  for (const TableName& name : mentions_in(sql).relations)
    names +=
        (names.empty() ? "" : " ") + (name.schema.empty() ? "" : name.schema + '.') + name.table;
  return names;
}

TEST(SqlMentions, FollowAFromListThroughCallsJoinsAndBrackets) {
  EXPECT_EQ(tables_in("SELECT x, y FROM generate_series(1, n) g, Rates ORDER BY x, y"), "rates");
  EXPECT_EQ(tables_in("SELECT FROM a JOIN b ON a.x = ANY (ARRAY[y, z]), c"), "a b c");
  EXPECT_EQ(tables_in("SELECT FROM (a JOIN ONLY b USING (x, y)), (SELECT p, q FROM c) s, d"),
            "a b c d");
  EXPECT_EQ(tables_in(R"(SELECT FROM unnest(x) WITH ORDINALITY u (v, n), fx . "A""b")"), "fx.A\"b");
  EXPECT_EQ(tables_in("WITH a AS (TABLE a), b (x) AS (TABLE c) SELECT FROM b, d"), "a c d");
}

TEST(SqlMentions, PassOverWhatOnlyLooksLikeATable) {
  EXPECT_EQ(tables_in("/* /* */ from a */ SELECT 'it''s from b', E'\\' from c' -- from d"), "");
  EXPECT_EQ(tables_in("SELECT $1, $q$ from a $q$, extract(day FROM b), x IS DISTINCT FROM c"), "");
  EXPECT_EQ(tables_in(") from ( ' /* $a$"), "");
}

TEST(SqlMentions, ReadStringsWhereTheyMayBeExecuted) {
  EXPECT_EQ(tables_in("BEGIN EXECUTE 'SELECT FROM a'; END"), "a");
}

TEST(SqlMentions, SplitASearchPath) {
  EXPECT_THAT(schemas_in(R"("$user", Fx,"a, B")"), testing::ElementsAre("$user", "fx", "a, B"));
}

}  // namespace
}  // namespace tidemark::postgres
