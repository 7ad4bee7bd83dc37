#include <rapidcheck.h>

#include <array>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "format/connect/json_writer.h"
#include "format/json_events.h"
#include "format/json_text.h"
#include "format/malformed_value.h"
#include "format/temporal.h"
#include "unit/support.h"

namespace tidemark {
namespace {

std::string json_of(const Type& type, std::string_view text) {
  Buffer out;
  const JsonValueWriter write = json_value_writer(type.kind);
  write(out, text, type);
  return std::string{out.view()};
}

Type array_of(TypeKind kind, char delimiter = ',') {
  return {TypeKind::Array, "array", type_of(kind), delimiter};
}

struct Example {
  Type type;
  std::string text;
  std::string json;
};

std::vector<Example> examples() {
  using enum TypeKind;
  return {
      {{Bool}, "t", "true"},
      {{Integer}, "-9223372036854775808", "-9223372036854775808"},
      {{Float}, "-1.5e-7", "-1.5e-7"},
      {{Float}, "-Infinity", R"("-Infinity")"},
      {{Numeric}, "0.00000000000000000001", R"("0.00000000000000000001")"},
      {{Bytea}, "\\x", R"("")"},
      {{Bytea}, "\\x00ff10fb", R"("AP8Q+w==")"},
      {{Date}, "0001-01-01 BC", R"("0000-01-01")"},
      {{Date}, "4713-11-24 BC", R"("-4712-11-24")"},
      {{Date}, "0044-03-15 BC", R"("-0043-03-15")"},
      {{Date}, "5874897-12-31", R"("+5874897-12-31")"},
      {{Time}, "24:00:00", R"("24:00:00.000000")"},
      {{LocalTimestamp}, "2026-01-02 03:04:05.12", R"("2026-01-02T03:04:05.120000")"},
      {{UtcTimestamp}, "0002-01-02 03:04:05+00 BC", R"("-0001-01-02T03:04:05.000000Z")"},
      {{UtcTimestamp}, "-infinity", R"("-infinity")"},
      {{Interval}, "P-1Y2M3DT4H-5.5S", R"("P-1Y2M3DT4H-5.500000S")"},
      {array_of(Integer), "[0:1][1:2]={{1,NULL},{3,4}}", "[[1,null],[3,4]]"},
      {array_of(Text), "{}", "[]"},
      {array_of(Text), R"({"NULL",NULL,"","a\"b\\,}"})", R"(["NULL",null,"","a\"b\\,}"])"},
      {array_of(Text, ';'), "{(1,1),(0,0);(2,2),(1,1)}", R"j(["(1,1),(0,0)","(2,2),(1,1)"])j"},
      {array_of(Bytea), R"({"\\x01"})", R"(["AQ=="])"},
  };
}

TEST(JsonValues, FollowTheTypeTable) {
  for (const auto& [type, text, json] : examples()) EXPECT_EQ(json_of(type, text), json);
}

TEST(JsonValues, KeepEmbeddedJsonDigitsOnOneLine) {
  EXPECT_EQ(json_of({TypeKind::Json}, "{\"k\":\r\n9007199254740993.10}"),
            R"({"k":  9007199254740993.10})");
}

TEST(JsonValues, TurnDamagedTextIntoAnErrorOrValidJson) {
  std::size_t rejected = 0;
  for (const Example& example : examples()) {
    rejected += rejected_mutations<MalformedValue>(example.text, [&](const std::string& text) {
      const std::string json = json_of(example.type, text);
      if (text.find('\xFF') != std::string::npos) return;
      EXPECT_TRUE(nlohmann::json::accept(json)) << json;
    });
  }
  EXPECT_GT(rejected, 1000);
}

TEST(JsonText, AnyTextReadsBackTheSame) {
  EXPECT_TRUE(rc::check([](const std::vector<std::uint8_t>& picks) {
    std::string text;
    for (const std::uint8_t pick : picks) {
      text += pick < 0x80 ? std::string(1, static_cast<char>(pick)) : pick < 0xF0 ? "plain" : "é😀";
    }
    RC_ASSERT(nlohmann::json::parse(json_string(text)).get<std::string>() == text);
  }));
}

TEST(JsonText, ReplacesABrokenCharacterAndKeepsWhatFollows) {
  const auto jackson = [](std::string_view text) {
    Buffer out;
    write_jackson_string(out, text, true);
    return std::string{out.view()};
  };
  EXPECT_EQ(jackson("\xFF\xFF"), R"("\uFFFD\uFFFD")");
  EXPECT_EQ(jackson("\xF0x"), R"("\uFFFDx")");
  EXPECT_EQ(jackson("\xF0wxyz😀"), R"("\uFFFDwxyz\uD83D\uDE00")");
}

TEST(Utf8, IsMendedUnlessWellFormed) {
  EXPECT_EQ(as_utf8("aé€\uFFFD😀"), "aé€\uFFFD😀");
  EXPECT_EQ(as_utf8("caf\xE9 au lait"), "caf? au lait");
  // Too long a form, a surrogate, and beyond U+10FFFF.
  for (const std::string_view bad : {"\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_EQ(as_utf8(bad), std::string(bad.size(), '?'));
  }
}

TEST(Dates, EndWhereTheServersDo) {
  EXPECT_EQ(read_date("5874897-12-31"), 2'145'042'905);
  EXPECT_THROW(read_date("5874898-01-01"), MalformedValue);
  EXPECT_THROW(read_timestamp("2147483647-01-01 00:00:00"), MalformedValue);
}

class JsonEventTest : public testing::Test {
 protected:
  std::string encode(Event event) {
    event.transaction = &transaction;
    Buffer out;
    encoder.encode(event, out);
    const EncodedPosition read_back = position_of_json_event(out.view());
    EXPECT_TRUE(read_back.well_formed);
    EXPECT_EQ(read_back.position, event.position());
    return std::string{out.view()};
  }

  std::shared_ptr<Table> table = sample_table();
  Transaction transaction{Lsn{0x16B3E08}, 742,
                          Timestamp{std::chrono::microseconds{1'767'323'045'120'000}}};
  JsonEventEncoder encoder{{"t"}};
};

TEST_F(JsonEventTest, KeepsNullUnchangedAndAbsentApart) {
  table->columns.push_back({"notes", type_of(TypeKind::Text)});
  const std::array old_row{Value{"6"}, Value{Value::Kind::Absent}, Value{Value::Kind::Absent}};
  const std::array new_row{Value{"7"}, Value{Value::Kind::Null}, Value{Value::Kind::Unchanged}};
  EXPECT_EQ(encode({.op = Op::Update,
                    .table = table.get(),
                    .seq = 2,
                    .old_row = old_row,
                    .new_row = new_row}),
            R"({"op":"update","schema":"public","table":"t","key":{"id":7},"old":{"id":6},)"
            R"("new":{"id":7,"v":null},"unchanged":["notes"],"lsn":"0/16B3E08","seq":2,"xid":742,)"
            R"("time":"2026-01-02T03:04:05.120000Z"})");
}

TEST_F(JsonEventTest, GivesTheTextOfValuesThatJsonCannotTellFromOthers) {
  table->columns[1] = {"lsn", type_of(TypeKind::Json)};
  table->columns.push_back({"a", std::make_shared<Type>(array_of(TypeKind::Json))});
  const std::array plain{Value{"1"}, Value{R"("null")"}, Value{"{NULL,[null]}"}};
  const std::array odd{Value{"1"}, Value{" null\n"}, Value{"[0:0]={1}"}};
  const std::array inner{Value{"1"}, Value{Value::Kind::Null}, Value{R"({"null"})"}};
  const auto update = [this](Row old_row, Row new_row) {
    return encode(
        {.op = Op::Update, .table = table.get(), .seq = 1, .old_row = old_row, .new_row = new_row});
  };
  EXPECT_THAT(update(plain, plain), HasSubstr(R"("a":[null,[null]]},"lsn":"0/16B3E08")"));
  EXPECT_THAT(update({}, inner), HasSubstr(R"(]},"exact":{"new":{"a":"{\"null\"}"}},"lsn")"));
  EXPECT_THAT(update(inner, plain), HasSubstr(R"(]},"exact":{"old":{"a":"{\"null\"}"}},"lsn")"));
  EXPECT_THAT(update(inner, odd), HasSubstr(R"(,"exact":{"old":{"a":"{\"null\"}"},)"
                                            R"("new":{"lsn":" null\n","a":"[0:0]={1}"}},"lsn")"));
}

TEST_F(JsonEventTest, ReadsItsPositionBackWhateverTheRowHolds) {
  table->columns[1] = {"lsn", type_of(TypeKind::Json)};
  const std::array row{Value{"1"}, Value{R"({"a":1,"lsn":"F/F","seq":9,"xid":1})"}};
  EXPECT_THAT(encode({.op = Op::Insert, .table = table.get(), .seq = 3, .new_row = row}),
              HasSubstr(R"("seq":3)"));
  EXPECT_THAT(encode({.op = Op::Begin}), HasSubstr(R"("seq":null,"xid":742)"));
  EXPECT_THAT(encode({.op = Op::Commit}), HasSubstr(R"("op":"commit")"));
  transaction = {.commit_lsn = Lsn{8}, .source = EventSource::Snapshot};
  EXPECT_THAT(encode({.op = Op::Read, .table = table.get(), .new_row = row}),
              HasSubstr(R"("lsn":"0/8","seq":null,"xid":null)"));
}

TEST_F(JsonEventTest, NamesTheColumnOfAMalformedValueButNotTheValue) {
  const std::array row{Value{"secret"}, Value{"v"}};
  EXPECT_THAT(error_of<StopError>(
                  [&] { encode({.op = Op::Insert, .table = table.get(), .new_row = row}); }),
              AllOf(HasSubstr("column id of public.t"), Not(HasSubstr("secret"))));
}

TEST(StopError, DoesNotDoubleTheFullStopOfAServersSentence) {
  const StopError error{"Authentication failed.", "check the password"};
  EXPECT_STREQ(error.what(), "Authentication failed. Fix: check the password");
  EXPECT_EQ(error.fix(), "check the password");
}

TEST(StringWriter, TakesNoValueForTheStartOfAStruct) {
  const connect::Schema text = connect::nullable(connect::Kind::String);
  const connect::Schema key = connect::struct_of("Key", 0, {{"a", text}, {"b", text}, {"c", text}});
  Buffer out;
  Buffer scratch;
  connect::StringWriter writer{{out, scratch}};
  connect::Fields fields{writer, key};
  fields.null();
  fields.next().string("Struct{");
  fields.next().string("x");
  fields.end();
  EXPECT_EQ(out.view(), "Struct{b=Struct{,c=x}");
}

}  // namespace
}  // namespace tidemark
