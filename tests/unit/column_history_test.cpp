#include "sources/postgres/catalog/column_history.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

namespace tidemark::postgres {
namespace {

using testing::Contains;
using testing::ElementsAre;
using Numbers = std::set<int>;

// One table of a server, with a clock for a WAL.
class ModelTable {
 public:
  struct Change {
    std::vector<SentColumn> sent;
    std::vector<int> numbers;
    Lsn commit;
  };

  explicit ModelTable(const std::vector<std::string>& names) {
    for (const std::string& name : names) add(name);
    look();
  }

  void add(const std::string& name) {
    attributes_.push_back({static_cast<int>(attributes_.size()) + 1, name, ++now_});
  }
  void rename(const std::string& from, const std::string& to) { touch(from).name = to; }
  void drop(const std::string& name) { touch(name).dropped = true; }
  [[nodiscard]] bool has(const std::string& name) const {
    return std::ranges::any_of(attributes_,
                               [&](const auto& a) { return !a.dropped && a.name == name; });
  }

  Change write() {
    Change change{.commit = Lsn{++now_}};
    for (const auto& attribute : attributes_) {
      if (attribute.dropped) continue;
      change.sent.push_back({attribute.name});
      change.numbers.push_back(attribute.number);
    }
    return change;
  }
  void look() { history_.take({Lsn{++now_}, {{1, {{"s", "t"}, 0, attributes_}}}}, {1}); }
  ColumnHistory::Identified identify(const Change& change) {
    look();
    return history_.identify(1, change.sent, static_cast<Xid>(change.commit.offset()),
                             change.commit);
  }
  [[nodiscard]] const std::set<std::string>& names_of(int number) const {
    return history_.tables.at(1).columns.at(number).names;
  }

 private:
  CatalogLook::Attribute& touch(const std::string& name) {
    auto& found = *std::ranges::find_if(
        attributes_, [&](const auto& a) { return !a.dropped && a.name == name; });
    found.version = ++now_;
    return found;
  }

  Xid now_ = 0;
  std::vector<CatalogLook::Attribute> attributes_;
  ColumnHistory history_;
};

TEST(ColumnHistory, SeesThroughNamesThatWereTradedAndTradedBack) {
  ModelTable table{{"id", "secret", "note"}};
  const auto swap = [&] {
    table.rename("secret", "x");
    table.rename("note", "secret");
    table.rename("x", "note");
  };
  swap();
  const auto change = table.write();
  swap();
  EXPECT_THAT(table.identify(change).numbers, ElementsAre(Numbers{1}, Numbers{2}, Numbers{3}));
  EXPECT_THAT(table.names_of(2), ElementsAre("note", "secret"));
}

TEST(ColumnHistory, DoubtsOnlyWhatADropAndAnAdditionLeaveOpenAndOnlyUntilALook) {
  ModelTable table{{"id", "note", "secret"}};
  table.drop("secret");
  table.add("extra");
  const auto doubtful = table.identify(table.write());
  EXPECT_THAT(doubtful.numbers, ElementsAre(Numbers{1}, Numbers{2}, Numbers{3, 4}));
  const auto later = table.write();
  EXPECT_GT(later.commit, doubtful.certain_after);
  EXPECT_THAT(table.identify(later).numbers, ElementsAre(Numbers{1}, Numbers{2}, Numbers{4}));
  EXPECT_THAT(table.names_of(4), ElementsAre("extra"));
}

TEST(ColumnHistory, GivesADoubtfulNameToTheColumnThatLikelyHadIt) {
  ModelTable table{{"id", "secret"}};
  const auto before = table.write();
  table.drop("secret");
  table.add("secret");
  const auto after = table.write();
  table.rename("secret", "token");
  EXPECT_THAT(table.identify(before).numbers.back(), ElementsAre(2, 3));
  EXPECT_THAT(table.names_of(3), ElementsAre("token"));
  EXPECT_TRUE(table.identify(after).has_new_name);
  EXPECT_THAT(table.names_of(3), ElementsAre("secret", "token"));
}

TEST(ColumnHistory, KnowsThatColumnsAreAddedInOrder) {
  ModelTable table{{"id"}};
  table.add("note");
  const auto change = table.write();
  table.add("secret");
  EXPECT_THAT(table.identify(change).numbers, ElementsAre(Numbers{1}, Numbers{2}));
}

TEST(ColumnHistory, NeverMissesTheTrueColumnUnderRandomDdl) {
  std::size_t certain = 0;
  std::size_t all = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random{seed};
    const auto any_name = [&] { return std::string(1, static_cast<char>('a' + (random() % 6))); };
    ModelTable table{{"id", "a", "b", "c"}};
    std::vector<ModelTable::Change> unread;
    for (int step = 0; step < 40; ++step) {
      const std::string name = any_name();
      const std::string other = any_name();
      const auto choice = random() % 10;
      if (!table.has(name)) {
        table.add(name);
      } else if (choice < 2) {
        table.drop(name);
      } else if (!table.has(other)) {
        table.rename(name, other);
      }
      unread.push_back(table.write());
      if (random() % 6 == 0) table.look();
      if (random() % 4 != 0) continue;
      for (const auto& change : std::exchange(unread, {})) {
        const auto found = table.identify(change).numbers;
        for (std::size_t i = 0; i < found.size(); ++i, ++all) {
          ASSERT_THAT(found[i], Contains(change.numbers[i])) << "seed " << seed;
          ASSERT_THAT(table.names_of(change.numbers[i]), Contains(change.sent[i].name));
          certain += found[i].size() == 1 ? 1 : 0;
        }
      }
    }
  }
  EXPECT_GT(certain, all / 2);
}

}  // namespace
}  // namespace tidemark::postgres
