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

}  // namespace
}  // namespace tidemark
