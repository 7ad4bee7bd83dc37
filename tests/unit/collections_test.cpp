#include <gmock/gmock.h>

#include "format/bson_values.h"
#include "format/canonical_json.h"
#include "sinks/search/versions.h"

namespace tidemark {
namespace {

constexpr std::uint64_t kFirstSecond = 1'800'000'000;

std::optional<std::int64_t> version_at(std::uint64_t seconds, std::uint64_t counter,
                                       std::uint64_t seq) {
  const search::Versions versions{.origin = Lsn{kFirstSecond << 32U | 5U}};
  Table table;
  table.dialect = Dialect::MongoDb;
  const Transaction transaction{.commit_lsn = Lsn{(kFirstSecond + seconds) << 32U | counter}};
  return versions.of({.op = Op::Insert, .table = &table, .transaction = &transaction, .seq = seq});
}

TEST(SearchVersions, NeverDecreaseThroughDecadesOfClusterTime) {
  constexpr std::uint64_t kYear = std::uint64_t{366} * 86'400;
  std::int64_t last = search::Versions::kLowest;
  for (const std::uint64_t seconds : std::vector<std::uint64_t>{0, 1, 2048, kYear, 60 * kYear}) {
    for (const std::uint64_t counter : {5U, 6U, 524'287U, 524'288U, 524'289U, UINT32_MAX}) {
      for (const std::uint64_t seq : {0U, 1U, 2U, 7000U, 1'000'000U}) {
        const std::int64_t version = version_at(seconds, counter, seq).value_or(0);
        EXPECT_GE(version, last + (counter < 524'288 ? 1 : 0)) << seconds << ' ' << counter;
        last = version;
      }
    }
  }
  EXPECT_EQ(version_at(70 * kYear, 1, 1), std::nullopt);
}

TEST(BsonValues, OnlyWellFormedWrappersBecomePlain) {
  EXPECT_EQ(plain_json(R"([{"$numberDecimal":"1.50E+3"},{"$numberDouble":"NaN"}])"),
            R"([1.50E+3,"NaN"])");
  EXPECT_EQ(plain_text(R"({"$date":{"$numberLong":"-1"}})"), "1969-12-31T23:59:59.999Z");
  EXPECT_EQ(plain_text(R"({"$date":{"$numberLong":"9223372036854775807"}})"),
            "+292278994-08-17T07:12:55.807Z");
  for (const char* const same : {R"({"$oid":"x"})", R"({"$numberLong":"7","b":1})",
                                 R"({"$numberDouble":"1e"})", R"("{\"$numberLong\":\"7\"}")"})
    EXPECT_EQ(plain_json(same), same);
}

TEST(CanonicalJson, IgnoresOnlyWhatJsonbDoes) {
  EXPECT_EQ(canonical_json(R"({"b": [7.0, {}], "a": 1, "a": "\b"})"),
            R"({"a":"\u0008","b":[7.0,{}]})");
}

}  // namespace
}  // namespace tidemark
