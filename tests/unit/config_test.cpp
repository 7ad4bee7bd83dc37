#include <cstdlib>

#include "cli/config_reader.h"
#include "cli/flags.h"
#include "cli/toml_reader.h"
#include "os/file.h"
#include "unit/support.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr const char* kFull = R"(name = "shop"
state_dir = "/state"
[source]
url = "postgres://app@db/shop"
tables = ["Orders", "billing.*", '"Audit"."Log"']
row_filters = { orders = """id > 0
  AND id < 9""" }
columns = { public.orders = ["ID", '"Total"'] }
on_gap = "reload"
[sinks.log]
url = "file:out"
rename = { orders = "orders_v2" }
segment_size = "1 MiB"
[batch]
max_bytes = "4MiB"
max_transactions = 5
linger = "1.5s"
[retry]
give_up_after = "never"
)";

Config parse(const std::string& text) { return read_config(parse_toml(text, "t.toml")); }

std::string rejection(const std::string& text) {
  return error_of<UsageError>([&] { parse(text); });
}

void expect_full(const Config& config) {
  const TableName orders{"public", "orders"};
  EXPECT_EQ(config.state_dir, "/state/shop");
  EXPECT_EQ(config.source.slot, "tidemark_shop");
  EXPECT_EQ(config.source.publication, "tidemark_shop");
  EXPECT_EQ(config.source.tables.at(0).exact(), orders);
  EXPECT_EQ(config.source.tables.at(2).exact(), (TableName{"Audit", "Log"}));
  EXPECT_EQ(config.source.filters.at(orders).rows, "id > 0\n  AND id < 9");
  EXPECT_THAT(config.source.filters.at(orders).columns, ElementsAre("id", "Total"));
  EXPECT_EQ(config.source.on_gap, OnGap::Reload);
  EXPECT_EQ(config.sinks.at(0).rename.at(orders), "orders_v2");
  EXPECT_EQ(config.batch.max_bytes, 4 * kMiB);
  EXPECT_EQ(config.batch.max_transactions, 5);
  EXPECT_EQ(config.batch.linger, 1500ms);
  EXPECT_EQ(config.retry.give_up_after, std::nullopt);
}

TEST(Config, ReadsEverySection) { expect_full(parse(kFull)); }

TEST(Config, ReadsTheSameWithABomAndCrlf) {
  std::string windows = "\xEF\xBB\xBF";
  for (const char c : std::string_view{kFull}) windows += c == '\n' ? "\r\n" : std::string(1, c);
  expect_full(parse(windows));
}

TEST(Config, NamesFileLineAndNearestKey) {
  EXPECT_THAT(rejection("[source]\nurl = 'host=a'\ntabels = []"),
              AllOf(HasSubstr("t.toml:3: source.tabels"), HasSubstr("\"tables\"")));
  EXPECT_THAT(rejection("[sinks.a]\nulr = 'stdout:'"),
              AllOf(HasSubstr("t.toml:2"), HasSubstr("\"url\"")));
  EXPECT_THAT(rejection("[sinks.a]\nurl = 'stdout:'\nsegment_size = '1MiB'"),
              HasSubstr("unknown key"));
}

TEST(Config, ExplainsBadValues) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"name = 'My-Shop'", "lower-case letters"},
      {"batch.max_bytes = 4096", "with its unit"},
      {"batch.max_bytes = '4096'", "is not a size"},
      {"batch.linger = '-1s'", "is not a duration"},
      {"batch.max_rows = 0", "out of range"},
      {"batch = 1", "a section"},
      {"source = {url = 'host=a', tables = 'a'}", "a list"},
      {"source = {url = 'host=a', tables = ['a, b']}", "is not a table name"},
      {"source = {url = 'host=a', tables = ['a', 'Public.A']}", "duplicate"},
      {"source = {url = 'host=a', snapshot = 'always'}", R"("initial" or "never")"},
      {"source.url = '${TIDEMARK_TEST_UNSET}'", "TIDEMARK_TEST_UNSET}, which is not set"},
      {"sinks.a.url = 'ftp://x'", "file:DIR"},
      {"sinks = {a.url = 'file:x/y', b.url = 'file:./x/y/'}", "duplicate destination"},
      {"name = \"shop", "t.toml:1"},
      {"\xFF\xFE", "UTF-8"}};
  for (const auto& [text, explanation] : cases) {
    EXPECT_THAT(rejection(text), HasSubstr(explanation));
  }
}

TEST(Config, NeverRepeatsASecret) {
  for (const char* text :
       {"source.url = 'postgres://app:hunter2%zz@db/x'", "source.url = 'password=a hunter2'",
        "source.url = 'postgres://app:a@hunter2@db/x'",
        "source.url = 'postgres://app:hunter2/a@db/x'", "sinks.a.url = 'nope://app:hunter2@x'",
        "source.url = hunter2"}) {
    EXPECT_THAT(rejection(text), AllOf(HasSubstr("t.toml:1"), Not(HasSubstr("hunter2"))));
  }
}

TEST(Config, EscapesAVariableForThePlaceItLandsIn) {
  setenv("TIDEMARK_TEST_SECRET", R"(p@/ '"\#)", 1);
  setenv("TIDEMARK_TEST_URL", "postgres://a:b%40@db/x", 1);
  const auto url = [](const std::string& text) {
    return parse("source.url = \"" + text + '"').source.endpoint.url;
  };
  EXPECT_EQ(url("postgres://app:${TIDEMARK_TEST_SECRET}@db/x"),
            "postgres://app:p%40%2F%20%27%22%5C%23@db/x");
  EXPECT_EQ(url("postgres://db/x?password=${TIDEMARK_TEST_SECRET}"),
            "postgres://db/x?password=p%40%2F%20%27%22%5C%23");
  EXPECT_EQ(url("host=db password='${TIDEMARK_TEST_SECRET}'"), R"(host=db password='p@/\ \'"\\#')");
  EXPECT_EQ(url("${TIDEMARK_TEST_URL}"), "postgres://a:b%40@db/x");
  EXPECT_EQ(url("password=$${x}"), "password=${x}");
}

TEST(Config, TurnsAnyDamageIntoAUsageError) {
  EXPECT_GT(rejected_mutations<UsageError>(kFull, parse), 2000);
  std::string deep = "a";
  for (int i = 0; i < 100'000; ++i) deep += ".a";
  EXPECT_THAT(rejection(deep + " = 1"), HasSubstr("t.toml:1"));
  EXPECT_THAT(rejection("a = " + std::string(100'000, '[')), HasSubstr("t.toml:1"));
}

TEST(Config, KeepsAVariablesSpacesAndItsEmptiness) {
  setenv("TIDEMARK_TEST_SPACED", " a b ", 1);
  setenv("TIDEMARK_TEST_EMPTY", "", 1);
  const auto url = [](const std::string& text) {
    return parse("source.url = '" + text + "'").source.endpoint.url;
  };
  EXPECT_EQ(url("host=db password=${TIDEMARK_TEST_SPACED} "), R"(host=db password=\ a\ b\ )");
  EXPECT_EQ(url("password=${TIDEMARK_TEST_EMPTY} host=db"), "password='' host=db");
}

TEST(Config, FlagsOverrideTheFile) {
  const TemporaryDirectory directory;
  replace_file(directory.path() / "t.toml", kFull);
  const Config config = read_config(gather_settings({.config_file = directory.path() / "t.toml",
                                                     .tables = {"users"},
                                                     .sinks = {"file:a", "file:b", "stdout:"},
                                                     .name = "other"}));
  EXPECT_EQ(config.source.endpoint.url, "postgres://app@db/shop");
  EXPECT_EQ(config.source.slot, "tidemark_other");
  EXPECT_EQ(config.source.tables.size(), 1);
  EXPECT_THAT(config.sinks, ElementsAre(testing::Field(&SinkConfig::name, "file"),
                                        testing::Field(&SinkConfig::name, "file_2"),
                                        testing::Field(&SinkConfig::name, "stdout")));
}

TEST(TablePattern, FollowsSqlRulesForCaseAndQuotes) {
  const auto matches = [](const char* pattern, const TableName& name) {
    return TablePattern::parse(pattern).value_or(TablePattern{}).matches(name);
  };
  EXPECT_TRUE(matches("Billing.*", {"billing", "Any.Thing"}));
  EXPECT_TRUE(matches("a*b*b", {"public", "abb"}));
  EXPECT_FALSE(matches("ab*b", {"public", "ab"}));
  EXPECT_FALSE(matches("*", {"billing", "a"}));
  EXPECT_TRUE(matches(R"("a""b.*")", {"public", "a\"b.*"}));
  EXPECT_FALSE(matches(R"("a*")", {"public", "ab"}));
  for (const char* bad : {"", ".", "a.", "a.b.c", "\"a", "\"\"", "a b", "a;", "\"a\"b"}) {
    EXPECT_FALSE(TablePattern::parse(bad)) << bad;
  }
}

}  // namespace
}  // namespace tidemark
