#include "config/name_binding.h"

#include "config/shape_plan.h"
#include "transform/conformer.h"
#include "unit/support.h"

namespace tidemark {
namespace {

struct NamedColumn {
  std::string name;
  // Zero for a column that has been dropped since.
  int number = 0;
  std::set<std::string> other_names;
};

// The key is column 1, and comes first.
std::shared_ptr<Table> tracked_table(const std::vector<NamedColumn>& columns) {
  const auto table = sample_table();
  table->oid = table->relation = 7;
  table->logs_whole_rows = true;
  table->columns.pop_back();
  table->columns[0].number = table->columns[0].identity.number = 1;
  for (const auto& [name, number, other_names] : columns) {
    table->columns.push_back({.name = name,
                              .type = type_of(TypeKind::Text),
                              .identity = {.number = number, .other_names = other_names},
                              .number = number});
  }
  return table;
}

// What `a` means in a change: the name of a column there, "null" or "unbound".
std::string meaning_of_a(const Table& then, const Table& now, bool is_handed_over = false) {
  const std::set<std::string> handed_over{is_handed_over ? "a" : "another"};
  const NameBinding binding{then, now, handed_over};
  if (const auto column = binding.column_of("a")) return then.columns[*column].name;
  return binding.is_newer("a") ? "null" : "unbound";
}

TEST(NameBinding, FollowsAColumnIntoOtherShapes) {
  const auto now = tracked_table({{"b", 2, {"a"}}, {"a", 3, {"b"}}});
  EXPECT_EQ(meaning_of_a(*now, *now), "a");
  EXPECT_EQ(meaning_of_a(*tracked_table({{"a", 2, {"b"}}, {"b", 3, {"a"}}}), *now), "b");
  const auto renamed = tracked_table({{"c", 2, {"a"}}});
  EXPECT_EQ(meaning_of_a(*renamed, *renamed), "c");
  EXPECT_EQ(meaning_of_a(*tracked_table({{"c", 2, {"a"}}, {"a", 0}}), *renamed), "c");
}

TEST(NameBinding, ReadsADroppedColumnInTheChangesThatHaveIt) {
  const auto now = tracked_table({{"a", 3, {"new"}}});
  const auto swapped = tracked_table({{"old", 0, {"a"}}, {"a", 3, {"new"}}});
  EXPECT_EQ(meaning_of_a(*swapped, *now, true), "old");
  EXPECT_EQ(meaning_of_a(*swapped, *now), "a");
  EXPECT_EQ(meaning_of_a(*now, *now, true), "a");
}

TEST(NameBinding, ReadsNullOnlyForAColumnThatIsNew) {
  const auto now = tracked_table({{"a", 3}});
  EXPECT_EQ(meaning_of_a(*tracked_table({}), *now), "null");
  EXPECT_EQ(meaning_of_a(*tracked_table({}), *now, true), "unbound");
}

TEST(NameBinding, DoesNotJudgeAMirrorsChangeByWhatIsLeftOfIt) {
  const auto now = tracked_table({{"a", 3, {"new"}}});
  for (const auto& then : {tracked_table({{"a", 0}, {"new", 3, {"a"}}}), tracked_table({})}) {
    const auto conformer = Conformer::between(*then, *now, Conformer::Rest::IsNull);
    EXPECT_EQ(meaning_of_a(conformer.value().shape(), *now, true), "unbound");
  }
}

TEST(NameBinding, ServesKeysAndRoutes) {
  const auto now = tracked_table({{"a", 3}});
  const auto then = tracked_table({{"old", 0, {"a"}}, {"a", 3}});
  const std::vector<ShapeRule> keyed{{.key = {NamePattern{"a"}}}};
  const std::vector<ShapeRule> routed{{.routed = {"a"}}};
  EXPECT_THAT(plan_shape(keyed, *then, *now, {"a"}).shaped->key, testing::ElementsAre(1U));
  EXPECT_EQ(plan_shape(routed, *then, *now, {"a"}).shaped->find_routed("a"), 1U);
  for (const auto& rules : {keyed, routed}) {
    EXPECT_EQ(plan_shape(rules, *now, *now).numbers_read.at("a"), 3);
    EXPECT_EQ(plan_shape(rules, *tracked_table({}), *now, {"a"}).unbound_name, "a");
  }
}

TEST(NameBinding, PassesANameOnOnlyAfterADropOrARebind) {
  const auto both = tracked_table({{"old", 2, {"a"}}, {"a", 3}});
  const auto passed_on = [](const Table& table, int rebound_to) {
    ShapeRule rule;
    rule.rebind["a"] = rebound_to;
    return names_handed_over({{"a", 2}}, {{"a", 3}}, {rule}, table);
  };
  EXPECT_THROW(passed_on(*both, 2), StopError);
  EXPECT_THAT(passed_on(*both, 3), testing::IsEmpty());
  EXPECT_THAT(passed_on(*tracked_table({{"a", 3}}), 2), testing::ElementsAre("a"));
  EXPECT_THAT(names_handed_over({}, {{"a", 3}}, {}, *both), testing::IsEmpty());
}

}  // namespace
}  // namespace tidemark
