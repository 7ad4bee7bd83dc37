// Input that is too large, too deep or too slow must be refused, and soon.

#include <sys/stat.h>

#include <fstream>
#include <regex>
#include <thread>

#include "cli/named_file.h"
#include "cli/toml_reader.h"
#include "core/regex.h"
#include "core/units.h"
#include "os/stored_json.h"
#include "unit/support.h"

namespace tidemark {
namespace {

TEST(Toml, LimitsNestingWhateverTheQuotesHold) {
  const auto refusal = [](const std::string& text) {
    return error_of<UsageError>([&] { parse_toml("b = '''\n'''''\n" + text, "t.toml"); });
  };
  std::string parts = "a";
  for (int i = 0; i < 200'000; ++i) parts += R"(.",\"#".',')";
  for (const std::string& text : {parts + " = 1", '[' + parts + ']', "x = {" + parts + " = 1}"})
    EXPECT_THAT(refusal(text), HasSubstr("t.toml:3: a key or value is nested"));
  EXPECT_THAT(refusal(std::string(100'000, 'k') + " = 1"), HasSubstr("longer than 1024"));
  const std::string dots(5000, '.');
  const Setting root = parse_toml("# it's " + dots + "\na = \"" + dots + '"', "t.toml");
  EXPECT_EQ(root.members().at(0).string(), dots);
}

TEST(NamedFile, MayBeAPipeThatIsNeitherEndlessNorSilent) {
  const TemporaryDirectory directory;
  const std::string fifo = directory.path() / "fifo";
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  EXPECT_THAT(error_of<UsageError>([] { read_named_file("/dev/zero"); }), HasSubstr("4MiB"));
  EXPECT_THAT(error_of<UsageError>([&] { read_named_file(fifo); }), HasSubstr("is a pipe"));
  const std::jthread writer{[&] { std::ofstream{fifo} << "name = 'a'"; }};
  EXPECT_EQ(read_named_file(fifo), "name = 'a'");
}

TEST(StoredFile, HasALimitOfSizeAndDepth) {
  const TemporaryDirectory directory;
  const std::filesystem::path path = directory.path() / "state.json";
  const auto refusal = [&] {
    return error_of<StopError>([&] {
      stored::read(path, 1, "mend it", [](const stored::Json& all) { return all.dump(); });
    });
  };
  replace_file(
      path, R"({"a":)" + std::string(200'000, '[') + std::string(200'000, ']') + R"(,"format":1})");
  EXPECT_THAT(refusal(), HasSubstr("nested more than 64 deep"));
  std::filesystem::resize_file(path, kGiB);
  EXPECT_THAT(refusal(), HasSubstr("at most 256MiB"));
  remove_file(path);
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_THAT(refusal(), HasSubstr("not a regular file"));
}

TEST(Regex, MatchesAsTheStandardLibraryDoes) {
  for (const std::string pattern : {R"(public\.A_\d+)",
                                    "a|ab",
                                    "^ab$",
                                    "a.b",
                                    "a++b?a",
                                    "(ab)*+ab",
                                    "a{1,2}{2}",
                                    "a*?b",
                                    R"(\Aa\z)",
                                    R"(\x61\u0062)",
                                    R"(a\vb)",
                                    "a[^]b",
                                    "a[]?b",
                                    "[[:alpha:]_]+",
                                    R"([\w-]+)",
                                    R"([\h.]+)",
                                    "[:ab:]+",
                                    "(?!ab).*",
                                    R"((a)\1)",
                                    "é+",
                                    "..",
                                    R"(a\b.*)",
                                    "a}",
                                    "ab\n?"}) {
    const auto ours = Regex::parse('/' + pattern + '/');
    ASSERT_TRUE(ours) << pattern;
    const std::regex theirs{pattern, std::regex::icase};
    for (const char* name : {"", "a", "aa", "AB", "ab\n", "a\nb", "a\rb", "a\vb", "a-b", "abab",
                             "aaz", "public.a_12", "h.", " ", "é", "É", "a}"}) {
      EXPECT_EQ(ours && ours->matches(name), std::regex_match(name, theirs))
          << pattern << ' ' << name;
    }
  }
  for (const char* bad : {"/a{1/", "/(a/", "/[a/", "/*a/", "/a\\/"})
    EXPECT_FALSE(Regex::parse(bad)) << bad;
}

TEST(Regex, NamesItselfWhenItGivesUp) {
  const NamePattern slow{"", Regex::parse(R"(/public\.(\w+_?)*_log/)")};
  EXPECT_THAT(error_of<UsageError>(
                  [&] { std::ignore = slow.matches("public." + std::string(43, 'a') + "_logs"); }),
              HasSubstr(R"(/public\.(\w+_?)*_log/ takes too many steps)"));
  const NamePattern quick{"", Regex::parse("/a.*/")};
  EXPECT_TRUE(quick.matches(std::string(100'000, 'a')));
}

}  // namespace
}  // namespace tidemark
