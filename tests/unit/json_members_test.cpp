#include "format/json_members.h"

#include <gmock/gmock.h>

namespace tidemark {
namespace {

TEST(JsonMembers, TakeWhatPostgresTakesAsJson) {
  for (const std::string& text :
       {std::string{R"({"a":"\ud83d"})"}, std::string{R"(["\udc00\ud83d", -1e400])"},
        "1" + std::string(400, '0'), std::string(50'000, '[') + std::string(50'000, ']')})
    EXPECT_TRUE(is_json(text)) << text.substr(0, 40);
  for (const char* const text : {"[1e400", "007", R"("\ud83)", R"("\x")", R"("\)", "\"\xE9\""})
    EXPECT_FALSE(is_json(text)) << text;
}

TEST(JsonMembers, ReplaceOnlyHalfASurrogatePair) {
  EXPECT_EQ(unquoted_json(R"("12345\ud83d\ude00 \ud83d \\ud83d")"), "12345😀 \uFFFD \\ud83d");
}

TEST(JsonMembers, SplitOnlyOutsideStrings) {
  EXPECT_THAT(split_json(R"(["a\",]", "\\", {"}": [1, 2]}])"),
              testing::ElementsAre(R"("a\",]")", R"("\\")", R"({"}": [1, 2]})"));
}

TEST(JsonMembers, FindAKeyRepeatedOnlyWithinOneObject) {
  for (const char* const text : {R"({"a":1,"a":2})", R"([{"b":{"a":1,"\u0061":2}}])"})
    EXPECT_TRUE(repeats_a_key(text)) << text;
  for (const char* const text :
       {R"({"a":{"a":1}})", R"([{"a":1},{"a":2}])", R"({"a":"\",\"a\":"})", R"({"a":"\)"})
    EXPECT_FALSE(repeats_a_key(text)) << text;
}

}  // namespace
}  // namespace tidemark
