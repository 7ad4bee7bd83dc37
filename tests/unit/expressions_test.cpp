#include <fmt/core.h>

#include <random>

#include "cli/config_reader.h"
#include "cli/toml_reader.h"
#include "format/json_text.h"
#include "transform/expression_inputs.h"
#include "transform/hidden_values.h"
#include "transform/lua/plain_expression.h"
#include "transform/row_logic.h"
#include "unit/support.h"

namespace tidemark {
namespace {

std::vector<ShapeRule> rules_from(const std::string& rule, const std::string& url = "stdout:") {
  const std::string text = fmt::format(
      "[source]\nurl = 'dbname=x'\n[sinks.out]\nurl = '{}'\n[[sinks.out.shape]]\n{}", url, rule);
  return read_config(parse_toml(text, "t.toml")).sinks.front().shape;
}

// The last column of one row, once that rule has shaped it; or the error.
std::string last_value(const std::string& rule,
                       std::string_view json = R"({"a": {"b": [1, 2.50]}, "s": "x"})") try {
  const auto table = sample_table();
  const std::vector<std::tuple<std::string, TypeKind, Value>> columns{
      {"big", TypeKind::Integer, Value{"9007199254740993"}},
      {"huge", TypeKind::Integer, Value{"18446744073709551615"}},
      {"total", TypeKind::Numeric, Value{"19.990"}},
      {"fine", TypeKind::Numeric, Value{"0.10000000000000000001"}},
      {"nan", TypeKind::Numeric, Value{"NaN"}},
      {"ratio", TypeKind::Float, Value{"0.30000000000000004"}},
      {"paid", TypeKind::Bool, Value{"f"}},
      {"none", TypeKind::Integer, Value{}},
      {"doc", TypeKind::Json, Value{json}}};
  std::vector<Value> row{Value{"7"}, Value{"héllo"}};
  for (const auto& [name, kind, value] : columns) {
    table->columns.push_back({name, type_of(kind)});
    row.push_back(value);
  }
  const ShapePlan plan = plan_shape(rules_from(rule), *table, *table);
  RowLogic logic{{}};
  Arena arena;
  std::string first;
  // A second run must find nothing of the first.
  for (int run = 0; run < 2; ++run) {
    const Value value = logic.shape_row(row, plan, arena).value().back();
    const std::string text = value.has_text() ? std::string{value.text()} : "NULL";
    if (run == 1 && text != first) return "differs";
    first = text;
  }
  return first;
} catch (const StopError& error) {
  return error.what();
}

std::string computed(const std::string& code, const std::string& type = "text") {
  return last_value(
      fmt::format("compute.x = {{ type = '{}', value = {} }}", type, json_string(code)));
}

TEST(Expressions, CompareNumbersExactly) {
  for (const char* const truth : {"row.total == 19.99",
                                  "19.99 == row.total",
                                  "row.total ~= 19.991",
                                  "row.total > 19",
                                  "20 >= row.total",
                                  "row.total - 0.99 == 19",
                                  "row.fine > 0.1",
                                  "row.fine ~= 0.1",
                                  "row.fine == 0.10000000000000000001",
                                  "row.big == 9007199254740993",
                                  "row.big ~= 9007199254740992",
                                  "row.big > 9007199254740992.0",
                                  "row.huge == 18446744073709551615",
                                  "row.huge ~= 18446744073709551614",
                                  "row.huge > math.maxinteger",
                                  "-row.total < -19.98",
                                  "-row.total > -100",
                                  "decimal(0.1) + 0.2 == 0.3",
                                  "row.nan == row.nan",
                                  "row.nan > math.huge",
                                  "row.none == null",
                                  "null == row.none",
                                  "not row.paid and row.id & 1 == 1",
                                  "row.doc.a.b[2] == 2.5",
                                  "row.doc.missing == nil",
                                  "row.doc == row.doc",
                                  "row['v'] == 'héllo' -- == a",
                                  "'==' == [=[==]=]",
                                  "1e+2 == 0x64",
                                  "row.total ~= '19.99'"})
    EXPECT_EQ(computed(truth, "boolean"), "t") << truth;
}

TEST(Expressions, GiveValuesAsTheServerPrintsThem) {
  for (const auto& [code, type, wanted] : std::vector<std::array<std::string, 3>>{
           {"row.total", "numeric", "19.990"},
           {"row.fine", "text", "0.10000000000000000001"},
           {"row.big", "bigint", "9007199254740993"},
           {"row.huge + 1", "numeric", "18446744073709551616"},
           {"row.total * 3", "numeric", "59.970"},
           {"row.total / 4", "numeric", "4.9975"},
           {"decimal(-2) / 3", "numeric", "-0.66666666666666666667"},
           {"round(row.total / 10) * 10", "numeric", "20"},
           {"round(decimal '-2.345', 2)", "numeric", "-2.35"},
           {"-row.total // 2 .. ' ' .. row.total % 2", "text", "-10 1.990"},
           {"row.ratio", "double precision", "0.30000000000000004"},
           {"1.5e15", "double precision", "1.5e+15"},
           {"tostring(row.ratio)", "text", "0.30000000000000004"},
           {"row.none", "integer", "NULL"},
           {"row.none or 4 / 2", "integer", "2"},
           {"row.doc.a", "json", R"({"b": [1, 2.50]})"},
           {"{ z = row.total, a = { row.v, true }, e = {} }", "json",
            R"({"a":["héllo",true],"e":{},"z":19.990})"},
           {"json('[3]')[1] + #row.doc.a.b", "integer", "5"},
           {"schema .. '.' .. table .. op", "text", "public.tread"},
           {"(' a@b '):rep(2000):match('^%s*([^@]+)@(%a+)')", "text", "a"},
           {"(function() local n = 0 for _, v in ipairs(row.doc.a.b) do n = n + v end return n "
            "end)()",
            "numeric", "3.50"}})
    EXPECT_EQ(computed(code, type), wanted) << code;
}

// The call changes no value, and keeps the second form from being plain.
void expect_same_as_in_lua(const std::string& code) {
  for (const char* const type : {"boolean", "text"})
    EXPECT_EQ(computed(code, type), computed(fmt::format("select(1, ({}))", code), type)) << code;
}

TEST(Expressions, ThatArePlainGiveWhatLuaGives) {
  const std::vector<std::string> operands{
      "row.id",   "row.v",   "row.big", "row.huge", "row.total", "row.nan", "row.ratio", "row.paid",
      "row.none", "row.doc", "7",       "007",      "20",        "19.99",   "7.0",       "1e1",
      "'7'",      "'héllo'", "''",      "'\\55'",   "true",      "false",   "null"};
  const std::vector<std::string> infixes{"or", "and", "==", "~=", "<", "<=", ">", ">=", ".."};
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): repeatable
  const auto any = [&](const std::vector<std::string>& choices) {
    return choices[random() % choices.size()];
  };
  for (int round = 0; round < 1500; ++round) {
    std::string code = any(operands);
    for (auto more = 1 + (random() % 3); more > 0; --more) {
      if (random() % 4 == 0) code = fmt::format("({})", code);
      if (random() % 6 == 0) code.insert(0, "not ");
      code += fmt::format(" {} ", any(infixes));
      code += any(operands);
    }
    expect_same_as_in_lua(code);
  }
}

TEST(Expressions, ArePlainIfTheyOnlyCompareAndJoin) {
  for (const char* const code : {"row.total > 100.5 and not (row.region == 'eu' or row.a == null)",
                                 "row.first .. ' ' .. (row.last or '')"})
    EXPECT_TRUE(lua::PlainExpression::read(code)) << code;
  for (const char* const code : {"row.a + 1", "row.a.b", "old.a", "row.a:upper()", "row.a 'x'"})
    EXPECT_FALSE(lua::PlainExpression::read(code)) << code;
}

TEST(Expressions, NeverWrapAnInteger) {
  for (const auto& [code, wanted] : std::vector<std::array<std::string, 2>>{
           {"row.big * 10000", "90071992547409930000"},
           {"row.id * 2000000000 * 2000000000", "28000000000000000000"},
           {"math.maxinteger + row.id", "9223372036854775814"},
           {"-math.maxinteger - row.id", "-9223372036854775814"},
           {"-math.mininteger", "9223372036854775808"},
           {"math.mininteger // -1", "9223372036854775808"},
           {"row.big / 1 == row.big and row.big * 1.0 == row.big", "true"},
           {"round(row.big / 10, 1)", "900719925474099.3"},
           {"math.floor(row.big / 10) .. ' ' .. math.ceil(row.big / 10)",
            "900719925474099 900719925474100"},
           {"math.floor(decimal '-1.5') .. math.ceil(decimal '-1.5')", "-2-1"},
           {"math.floor(decimal '18446744073709551617.9')", "18446744073709551617"},
           {"math.abs(decimal '-1.50') == 1.5 and math.sqrt(decimal '2.25') == 1.5", "true"},
           {"tonumber('18446744073709551617')", "18446744073709551617"},
           {"math.type(row.id / 2) .. math.type(tonumber('1e3'))", "floatfloat"},
           {"math.abs(math.mininteger)", "9223372036854775808"},
           {"'9223372036854775807' + 1", "9223372036854775808"},
           {"row.big * row.big // row.big == row.big", "true"},
           {"(function() local function f(n) return n == 0 and 1 or n * f(n - 1) end return f(25) "
            "end)()",
            "15511210043330985984000000"},
           {"math.type(row.big * 2 - 1) .. math.type(row.id * 1.0)", "integerfloat"},
           {"1 - row.id - 2 * -row.id // 4 + 20 / 5 * 2 % 3", "0"},
           {"-row.id ^ 2 + 2 ^ -(1) - - -row.id - #[[ab]] - 1", "-58.5"},
           {"1 + row.total * 2 - (row.id - 1) .. '' .. math.abs(-row.id)", "34.9807"},
           {"not -row.id or -row.id", "-7"}})
    EXPECT_EQ(computed(code), wanted) << code;
  EXPECT_THAT(computed("row.big * 10000", "bigint"), HasSubstr("out of range"));
  EXPECT_THAT(computed("1 + 2 * row.none"), HasSubstr("none is null"));
  EXPECT_THAT(computed("row.none - 1"), HasSubstr("none is null"));
}

TEST(Expressions, KeepTheirDigestThroughEditsThatTheyCannotSee) {
  const auto table = sample_table();
  table->columns.push_back({"other", type_of(TypeKind::Text)});
  const auto digest = [&](const std::string& where, const std::string& more = "") {
    return digest_of_expressions(plan_shape(
        rules_from(fmt::format("where = {}\n{}", json_string(where), more)), *table, *table));
  };
  const std::string plain = digest("#row.v > 1");
  for (const char* const edit :
       {"mask.other = 'null'", "exclude = ['other']", "rename = { v = 'w' }"})
    EXPECT_EQ(digest("#row.v > 1", edit), plain) << edit;
  EXPECT_NE(digest("#row.v > 2"), plain);
  EXPECT_NE(digest("#row.v > 1", "mask.v = 'null'"), plain);
  EXPECT_NE(digest("#row[row.v] > 1", "mask.other = 'null'"), digest("#row[row.v] > 1"));
}

TEST(Expressions, FailOnARowWithTheCause) {
  for (const auto& [code, type, wanted] : std::vector<std::array<std::string, 3>>{
           {"row.none > 1", "boolean", "none is null"},
           {"row.total", "bigint", "a fraction or out of range"},
           {"row.big", "integer", "a fraction or out of range"},
           {"row.v", "numeric", "gives a string value"},
           {"row.v:sub(1, 2)", "text", "a part of a character"},
           {"'2026-02-30'", "date", "not in the form 2026-01-31,"},
           {"row.total / 0", "numeric", "divided by zero"},
           {"round(row.total, -1)", "numeric", "write round(x / 10) * 10"},
           {"row.v.length", "text", "a string has no length"},
           {"row['no' .. 'such']", "text", "no column nosuch"},
           {"(function() while true do end end)()", "text", "too many steps"},
           {"(function() local function f() return 1 + f() end return f() end)()", "text", "too m"},
           {"(''):rep(1e18)", "text", "too many steps"},
           {"('x'):rep(1e8)", "text", "too much memory"},
           {"('a'):rep(1e4):find('a-a-a-a-b')", "text", "too many steps"},
           {"(function() local s = 'x' while true do s = s .. s end end)()", "text",
            "too much memory"},
           {"(function() local t = {} t[1] = t return t end)()", "json", "nested too deeply"},
           {"(function() math.pi = 3 end)()", "text", "nothing is kept"},
           {"(function() do local n end n = 1 end)()", "text", "nothing is kept"},
           {"tostring({})", "text", "a table has no text"},
           {"('%s'):format(row)", "text", "has no text"},
           {"('%p'):format('a')", "text", "no %p"},
           {"(function() local j = json('[' .. ('1,'):rep(1e5) .. '1]') while #j > 0 do end end)()",
            "text", "too many steps"},
           {"('').dump", "text", "no dump"}})
    EXPECT_THAT(computed(code, type),
                AllOf(HasSubstr("t.toml:6: "), HasSubstr("id = 7"), HasSubstr(wanted)))
        << code;
}

TEST(Expressions, AreRefusedAtTheStartWithTheirLine) {
  for (const char* const code :
       {"row.v != 1", "row.v = 1", "1, 2", "1) + (2", "total > 1", "os.time()", "io", "load('')",
        "math.random()", "pairs({})", "pcall(error)", "setmetatable({}, {})", "_G", "require",
        "(function() _ENV = {} end)()", "table.concat({})", "collectgarbage()", "op == 'INSERT'"})
    EXPECT_THAT(computed(code), AllOf(HasSubstr("t.toml:6: sinks.out.shape[0].compute.x.value"),
                                      Not(HasSubstr("id = 7"))))
        << code;
  for (const char* const rule : {"changed = ['v']", "where = 'op == \"insert\"'"})
    EXPECT_THAT(error_of<UsageError>([&] { rules_from(rule, "redis://localhost"); }),
                HasSubstr("mirror"));
}

TEST(Expressions, SeeHiddenValuesOnlyAsMasked) {
  EXPECT_EQ(
      last_value(
          "mask = { v = { constant = '*' }, total = 'blank', 'doc.s' = 'null' }\n"
          "compute.x = { type = 'text', value = 'row.v .. row.total .. tostring(row.doc.s)' }"),
      "*0nil");
  EXPECT_THAT(
      last_value("exclude = ['v']\ncompute.x = { type = 'text', value = 'row[(\"V\"):lower()]' }"),
      HasSubstr("excluded"));
}

TEST(JsonPaths, HideEverySpellingAndKeepTheRestAsWritten) {
  for (const auto& [rule, given, wanted] : std::vector<std::array<std::string, 3>>{
           {"exclude = ['doc.a']", R"({"a": 1, "b": 1.10, "\u0061": 2, "A": 3})",
            R"({"b": 1.10, "A": 3})"},
           {"exclude = ['doc.a']", R"({"a": "},"})", "{}"},
           {"exclude = ['doc.a']", R"("a")", R"("a")"},
           {"exclude = ['doc.a.b']", R"([{"a": [[{"b": 1, "c": {"b": 2}}], 5]}])",
            R"([{"a": [[{"c": {"b": 2}}], 5]}])"},
           {R"(exclude = ['doc.*."x.y"'])", R"({"p":{"k":0,"x.y":1},"q":{"x.y":2}})",
            R"({"p":{"k":0},"q":{}})"},
           {"mask = { 'doc.a' = 'blank', 'doc.b' = { replace = '\"' }, 'doc.c' = { hash = 'k' } }",
            R"({"a": 5, "b": {}, "c": null})", R"({"a": 0, "b": "\"", "c": null})"},
           {"exclude = ['doc.a']", std::string(70, '[') + R"({"a": 1})" + std::string(70, ']'),
            std::string(65, '[') + "null" + std::string(65, ']')}})
    EXPECT_EQ(last_value(rule, given), wanted) << rule;
  EXPECT_THAT(last_value("exclude = ['doc.a[0]']"), HasSubstr("is not a path"));
}

TEST(JsonPaths, HideOtherSpellingsWhereAnObjectLacksTheName) {
  for (const auto& [rule, given, wanted] : std::vector<std::array<std::string, 3>>{
           {"exclude = ['doc.ssn']", R"({"SSN": 1, "a": 2, "\u0053sn": 3})", R"({"a": 2})"},
           {"exclude = ['doc.ssn']", R"([{"ssn": 1, "SSN": 2}, {"SSN": 3}])",
            R"([{"SSN": 2}, {}])"},
           {"exclude = ['doc.ssn', 'doc.SSN']", R"({"Ssn": 1})", "{}"},
           {"mask = { 'doc.my_card.no' = 'null' }",
            R"({"myCard": {"No": 1}, "MY-CARD ": {"no": 2}})",
            R"({"myCard": {"No": null}, "MY-CARD ": {"no": null}})"},
           {"exclude = ['doc.id', 'doc.address1']", R"({"_id": 1, "ids": 2, "address2": 3, "": 4})",
            R"({"_id": 1, "ids": 2, "address2": 3, "": 4})"},
           {"exclude = ['doc.A']\nmask = { 'doc.a' = 'blank' }", R"([{"a": 1}, {"A": 2}])",
            R"([{"a": 0}, {}])"}})
    EXPECT_EQ(last_value(rule, given), wanted) << rule;
}

TEST(JsonPaths, HashAValueOnce) {
  const std::string rule = "mask = { 'doc.s' = { hash = 'k' } }";
  const std::string once = last_value(rule);
  EXPECT_THAT(once, Not(HasSubstr(R"("x")")));
  EXPECT_EQ(last_value("mask = { 'doc.S' = { hash = 'k' } }"), once);
  EXPECT_EQ(last_value("mask = { 'doc.s' = { hash = 'k' }, 'doc.S' = { hash = 'k' } }"), once);
  EXPECT_EQ(last_value(rule + "\n[[sinks.out.shape]]\n" + rule), once);
}

TEST(JsonPaths, SayHowFarTheyLeadAndWhatIsNear) {
  const ShapePlan::Origin origin{.json_hidings = {{.path = {"card1", "numbr"}}, {.path = {"ssn"}}}};
  const auto type = type_of(TypeKind::Json);
  std::vector<PathReach> reaches;
  try_paths(Value{"no JSON"}, origin, *type_of(TypeKind::Text), reaches);
  EXPECT_TRUE(reaches.empty());
  for (const std::string_view json :
       {R"({"card2": {"numb": 1}})", R"({"card1": [{"number": 1, "kind": 2}], "card3": 3})",
        R"({"SSN": 4})"})
    try_paths(Value{json}, origin, *type, reaches);
  ASSERT_EQ(reaches.size(), 2U);
  EXPECT_FALSE(reaches[0].is_whole());
  EXPECT_EQ(reaches[0].near_names, std::set<std::string>{"number"});
  EXPECT_TRUE(reaches[1].is_whole());
}

}  // namespace
}  // namespace tidemark
