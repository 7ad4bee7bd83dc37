#include "sources/lookalikes/likeness.h"

#include "config/inherited_rules.h"
#include "core/text.h"
#include "unit/support.h"

namespace tidemark {
namespace {

// The first column is the key, and a column's name gives its kind.
Table table_with(const std::string& name, std::string_view columns) {
  Table table;
  table.name = {"public", name};
  table.key = {0};
  for (const std::string_view column : split(columns, ' ')) {
    TypeKind kind = column.ends_with("id") ? TypeKind::Integer : TypeKind::Text;
    if (column.ends_with("_at")) kind = TypeKind::UtcTimestamp;
    table.columns.push_back({std::string{column}, type_of(kind)});
  }
  return table;
}

constexpr std::string_view kUserColumns = "id name email digest created_at updated_at";

bool is_copy_of_users(const std::string& name, std::string_view columns) {
  return looks_like_copy(table_with(name, columns), table_with("users", kUserColumns));
}

std::string hidden_in_shadow(const ShapeRule& rule, std::string_view columns) {
  Table shadow = table_with("_users_gho", columns);
  shadow.originals = {as_original_of(shadow, table_with("users", kUserColumns))};
  const ShapeRule inherited = inherited_rule(rule, shadow).value_or(ShapeRule{});
  std::vector<std::string> names(inherited.exclude.size());
  std::ranges::transform(inherited.exclude, names.begin(), &NamePattern::name);
  return join(names, " ");
}

TEST(Likeness, EverydayTablesAreNoCopies) {
  EXPECT_FALSE(is_copy_of_users("unsubscribes", "email created_at"));
  EXPECT_FALSE(is_copy_of_users("tags", "id name created_at updated_at"));
  EXPECT_FALSE(is_copy_of_users("contacts", "id name email created_at updated_at"));
  EXPECT_FALSE(is_copy_of_users("leads", "id name email phone created_at updated_at"));
  EXPECT_FALSE(is_copy_of_users("users_addresses", "id street city created_at updated_at"));
  EXPECT_FALSE(is_copy_of_users("users_roles", "id user_id role_id created_at updated_at"));
  EXPECT_FALSE(is_copy_of_users("users_emails", "id user_id email created_at updated_at"));
  EXPECT_FALSE(looks_like_copy(table_with("tags", "id name created_at"),
                               table_with("users", "id name created_at")));
}

TEST(Likeness, ShadowsAndBackupsAreCopies) {
  for (const char* const name : {"_users_gho", "_users_new", "users_new", "users_v2", "new_users",
                                 "users_backup", "users_20260101"}) {
    EXPECT_TRUE(is_copy_of_users(name, kUserColumns)) << name;
    EXPECT_TRUE(is_copy_of_users(name, "id email pin plan created_at")) << name;
  }
  EXPECT_TRUE(is_copy_of_users("anything", kUserColumns));
  EXPECT_TRUE(is_copy_of_users("anything", std::string{kUserColumns} + " added"));
  EXPECT_TRUE(is_copy_of_users("users_for_audit", "id email digest"));
  EXPECT_TRUE(looks_like_copy(table_with("other", "id ssn"), table_with("users", "id ssn")));
}

TEST(Likeness, ACollectionNeedsTheMarkOfACopyInItsName) {
  const auto is_copy = [](const std::string& name) {
    Table collection = table_with(name, "_id document");
    collection.dialect = Dialect::MongoDb;
    return looks_like_copy(collection, table_with("users", "_id document"));
  };
  for (const char* const name : {"users_backup", "usersBackup", "users.2026-01-01", "tmp_users"})
    EXPECT_TRUE(is_copy(name)) << name;
  for (const char* const name : {"users_roles", "users_2fa", "users_roles_backup", "posts"})
    EXPECT_FALSE(is_copy(name)) << name;
}

TEST(Likeness, TheSameNameSuggestsACopyOnlyInASchemaForCopies) {
  EXPECT_TRUE(has_name_of_copy({"backup", "users"}, {"public", "users"}));
  EXPECT_FALSE(has_name_of_copy({"tenant_2", "users"}, {"tenant_1", "users"}));
  EXPECT_FALSE(has_name_of_copy({"public", "users"}, {"public", "users_old"}));
}

TEST(Likeness, AShadowsNewColumnsAreWithheldIfOneMayBeTheHiddenOne) {
  const auto hidden = [](std::string_view columns) {
    const Table shadow = table_with("_users_gho", columns);
    std::vector<std::string> names;
    for (const auto& [name, there] :
         as_original_of(shadow, table_with("users", kUserColumns)).column_names) {
      if (shadow.find(name) && there.contains("digest")) names.push_back(name);
    }
    return join(names, " ");
  };
  EXPECT_EQ(hidden("id name email pin created_at updated_at"), "pin");
  EXPECT_EQ(hidden("id name mail pin created_at updated_at"), "mail pin");
  EXPECT_EQ(hidden("id name email city created_at updated_at pin"), "city pin");
  EXPECT_EQ(hidden("id name email street city created_at updated_at"), "city street");
  EXPECT_EQ(hidden("id name email created_at updated_at org_id pin"), "pin");
  EXPECT_EQ(hidden("id name email digest street created_at updated_at"), "digest");
  EXPECT_EQ(hidden("id street city zip created_at updated_at"), "");
}

TEST(Likeness, ANamesakeInAnotherSchemaKeepsItsOwnColumns) {
  Table accounts = table_with("users", "id email digest");
  accounts.name.schema = "auth";
  const Original found = as_original_of(table_with("users", "id bio email"), accounts);
  EXPECT_FALSE(found.column_names.contains("bio"));
}

TEST(Likeness, AnIncludeListHidesOnlyTheOriginalsColumns) {
  const ShapeRule rule{.tables = {TablePattern::parse("public.users").value_or(TablePattern{})},
                       .include = {{"id"}, {"name"}, {"created_at"}}};
  EXPECT_EQ(hidden_in_shadow(rule, "id name email pin created_at team_id"), "email pin");
}

}  // namespace
}  // namespace tidemark
