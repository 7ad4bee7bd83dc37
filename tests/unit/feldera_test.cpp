#include <fmt/core.h>

#include <cmath>
#include <random>

#include "sinks/feldera/doubles.h"
#include "sinks/feldera/touched_keys.h"
#include "sinks/feldera/variant.h"
#include "unit/support.h"

namespace tidemark::feldera {
namespace {

double as_it_arrives(double value) {
  Buffer spelling;
  write_double(spelling, fmt::format("{}", value));
  return read_double(spelling.view());
}

TEST(FelderaDouble, IsMisreadAsARealFelderaMisreadIt) {
  EXPECT_EQ(read_double("0.123456789012345"), 0.123456789012345);
  EXPECT_EQ(read_double("0.9377223975701177"), 0.9377223975701175);
  EXPECT_EQ(read_double("90.28571428571429"), 90.28571428571428);
  EXPECT_EQ(read_double("1.0715660391465826e-75"), 1.0715660391465825e-75);
}

TEST(FelderaDouble, ArrivesExactOrNextToItAndWhatFelderaHoldsCanAlwaysBeSpelled) {
  std::mt19937_64 random{1};  // NOLINT(bugprone-random-generator-seed): repeatable
  constexpr int kCases = 20'000;
  int inexact = 0;
  for (int i = 0; i < kCases; ++i) {
    const auto value = std::bit_cast<double>(random());
    if (!std::isfinite(value)) continue;
    const double arrived = as_it_arrives(value);
    inexact += arrived == value ? 0 : 1;
    ASSERT_EQ(std::nextafter(value, arrived), arrived) << value;
    ASSERT_EQ(as_it_arrives(arrived), arrived) << value;
    const double misread = read_double(fmt::format("{}", value));
    ASSERT_EQ(as_it_arrives(misread), misread) << value;
  }
  EXPECT_LT(inexact, kCases / 100);
}

TEST(FelderaVariant, RefusesOnlyWhatWouldBeRefusedOrCut) {
  for (const char* const json :
       {"1e38", "-0.0", "0e999999999999", "1e-255", "1.00000000000000000000000000000000000000000",
        "3.1415926535897932384626433832795028841", R"(["1e99 \\ud800 [[", "\ud83d\ude00"])"}) {
    EXPECT_EQ(variant_problem(json), std::nullopt) << json;
  }
  for (const char* const json :
       {"2e38", "[-1E+39]", "1e-256", "1e99999999999", "3.14159265358979323846264338327950288419",
        R"("\ud800")", R"("\ud800x")", R"({"\udc00":1})"}) {
    EXPECT_NE(variant_problem(json), std::nullopt) << json;
  }
}

TEST(FelderaVariant, IsComparedByValue) {
  EXPECT_EQ(canonical_variant(R"({"b": [10.00, -0.0, "\u0041"], "a": 1, "a": 1e2})"),
            canonical_variant(R"({"a":100,"b":[10,0,"A"]})"));
  EXPECT_NE(canonical_variant("0.10000000000000000000001"), canonical_variant("0.1"));
  EXPECT_NE(canonical_variant("-1"), canonical_variant("1"));
  EXPECT_NE(canonical_variant(R"("1e0")"), canonical_variant("1"));
}

TEST(FelderaTouchedKeys, OutliveTheProcessButForALineThatWasCutShort) {
  const TemporaryDirectory directory;
  const auto path = directory.path() / "keys";
  const std::string start = TouchedKeys::line_start("a\tb");
  TouchedKeys before{path};
  before.begin({"process", 7, "epoch"});
  before.add(start + "{\"id\":1}\n" + start + "{\"id\":");

  TouchedKeys after{path};
  EXPECT_FALSE(after.resume("process", 8));
  EXPECT_FALSE(after.resume("another", 7));
  ASSERT_TRUE(after.resume("process", 7));
  after.add(start + "{\"id\":3}\n");
  std::vector<std::string> keys;
  after.for_each("a\tb", 0, [&](std::string_view key) { keys.emplace_back(key); });
  EXPECT_THAT(keys, ElementsAre(R"({"id":1})", R"({"id":3})"));
  EXPECT_THAT(after.tables(), ElementsAre("a\tb"));
}

}  // namespace
}  // namespace tidemark::feldera
