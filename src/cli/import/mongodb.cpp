// What a MongoDB connector has of its own: which collections, which fields and which images.

#include <fmt/core.h>

#include <algorithm>

#include "cli/import/import.h"
#include "core/error.h"
#include "core/names.h"
#include "core/text.h"

namespace tidemark::importing {
namespace {

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.find_first_of(R"(\^$.|?*+()[]{}/")") == std::string_view::npos;
}

// One item of a list of databases or collections.
struct Namespace {
  // On database.collection, without its slashes.
  std::string regex;
  // Both are set if it can do without the regular expression. The collection may be *.
  std::string database;
  std::string collection;

  [[nodiscard]] std::string pattern() const {
    if (database.empty()) return fmt::format("/{}/", regex);
    return display_identifier(database) + '.' +
           (collection == "*" ? collection : display_identifier(collection));
  }
};

using Namespaces = std::vector<Namespace>;

Namespace named_namespace(std::string_view name) {
  const std::size_t dot = name.find('.');
  const std::string database{name.substr(0, dot)};
  if (dot == std::string_view::npos) return {literal_in_regex(name) + R"(\..*)", database, "*"};
  return {literal_in_regex(name), database, std::string{name.substr(dot + 1)}};
}

Namespace matching_databases(const std::string& item, const std::string& property) {
  if (is_plain_name(item)) return named_namespace(item);
  return {embedded(regex_from(item, property)) + R"(\..*)"};
}

// People write shop.orders and shop.*, and mean a dot by the dot.
Namespace matching_collections(const std::string& item, const std::string& property) {
  Namespace found{embedded(regex_from(item, property))};
  for (const std::string_view dot : {R"(\.)", "[.]", "."}) {
    const std::size_t at = item.find(dot);
    if (at == std::string::npos || !is_plain_name(item.substr(0, at))) continue;
    const std::string rest = item.substr(at + dot.size());
    const bool is_all = rest == ".*" || rest == ".+" || (dot == "." && rest == "*");
    if (is_all || is_plain_name(rest))
      return {found.regex, item.substr(0, at), is_all ? "*" : rest};
  }
  return found;
}

Namespaces take_namespaces(Translation& from, const std::string& property, bool are_literal) {
  const auto matching =
      property.starts_with("database") ? matching_databases : matching_collections;
  Namespaces found;
  for (const std::string& item : from.take_list(property)) {
    require_plain_value(item, property);
    found.push_back(are_literal ? named_namespace(item) : matching(item, property));
  }
  return found;
}

Namespaces take_capture_target(Translation& from) {
  const std::string scope = from.take("capture.scope").value_or("deployment");
  require_plain_value(scope, "capture.scope");
  const Namespaces target = take_namespaces(from, "capture.target", true);
  return ascii_lower(scope) == "deployment" ? Namespaces{} : target;
}

bool are_all_named(const Namespaces& list) {
  return std::ranges::none_of(list, &std::string::empty, &Namespace::database);
}

bool covers(const Namespaces& outer, const Namespaces& inner) {
  return std::ranges::all_of(inner, [&](const Namespace& one) {
    return std::ranges::any_of(outer, [&](const Namespace& other) {
      return other.collection == "*" && other.database == one.database;
    });
  });
}

std::string all_but(const Namespaces& list) {
  std::vector<std::string> regexes(list.size());
  std::ranges::transform(list, regexes.begin(), &Namespace::regex);
  return fmt::format("/(?!(?:{})$).*/", join(regexes, "|"));
}

// To Debezium, shop.* also matches the collections of shop2.
bool has_open_database_name(const std::string& list) {
  return std::ranges::any_of(split_list(list), [](const std::string& item) {
    return item.ends_with(".*") && is_plain_name(item.substr(0, item.size() - 2));
  });
}

// A collection must be in each of the connector's lists. The first that names its databases becomes
// `tables`, since those need no role on any other. The rest exclude what they lack.
Namespaces translate_collections(Translation& from, Section& source) {
  const bool literal = from.take_choice("filters.match.mode", {"regex", "literal"}) == "literal";
  const std::string included = "collection.include.list";
  const bool is_narrowed = !literal && !from.peek("database.include.list") &&
                           has_open_database_name(from.peek(included).value_or(""));
  std::vector lists{take_namespaces(from, included, literal), take_capture_target(from),
                    take_namespaces(from, "database.include.list", literal)};
  if (is_narrowed)
    from.report(included, "NAME.* is taken for one database, and not for all that begin so");
  std::erase_if(lists, [](const Namespaces& list) { return list.empty(); });
  if (const auto named = std::ranges::find_if(lists, are_all_named); named != lists.end())
    std::iter_swap(lists.begin(), named);
  std::vector<std::string> excluded;
  for (std::size_t i = 1; i < lists.size(); ++i) {
    if (!covers(lists[i], lists[0])) excluded.push_back(all_but(lists[i]));
  }
  for (const char* const property : {"database.exclude.list", "collection.exclude.list"}) {
    for (const Namespace& one : take_namespaces(from, property, literal))
      excluded.push_back(fmt::format("/{}/", one.regex));
  }
  source.list("exclude_tables", excluded);
  return lists.empty() ? Namespaces{} : lists[0];
}

// In this list a star stands for any text.
std::string glob_in_regex(std::string_view glob) {
  std::string regex;
  for (const char c : glob) regex += c == '*' ? ".*" : std::string(1, c);
  return regex;
}

void translate_excluded_fields(Translation& from) {
  const std::string property = "field.exclude.list";
  const std::vector<std::string> items = from.take_list(property);
  for (const std::string& item : items) {
    require_plain_value(item, property);
    const std::vector<std::string> parts = split_list(item, '.');
    if (parts.size() < 3)
      throw UsageError{property + " has an item that names no field",
                       "write database.collection.field"};
    std::string path = "document";
    for (std::size_t i = 2; i < parts.size(); ++i) path += '.' + quote_identifier(parts[i]);
    Section& rule = from.section("[[sinks.{}.shape]]");
    rule.list("tables", {regex_from(glob_in_regex(parts[0] + R"(\.)" + parts[1]), property)});
    rule.list("exclude", {path});
    // Debezium makes the key before it hides any field.
    if (parts[2] == "_id") rule.flag("exclude_keeps_key", true);
  }
  if (!items.empty())
    from.report(property,
                "only updateDescription is lost, in those collections; the fields stay hidden");
}

void translate_capture_mode(Translation& from) {
  const std::string mode = ascii_lower(from.take("capture.mode").value_or("update_full"));
  from.take_choice("capture.mode.full.update.type", {"lookup", "post_image"});
  if (mode.find("update_full") == std::string::npos) {
    from.report("capture.mode",
                "an update always has after, and has before if its collection keeps images");
  } else if (!mode.ends_with("with_pre_image")) {
    from.report("capture.mode", "a change has before if its collection keeps images");
  }
}

void refuse_what_collections_lack(const Translation& from, bool loads) {
  for (const std::string& name : from.names_under("")) {
    const std::string value = from.peek(name).value_or("");
    if (name.starts_with("transforms.") && name.ends_with(".type") &&
        (value.ends_with(".ExtractNewDocumentState") || value.ends_with(".ExtractNewRecordState")))
      throw UsageError{
          fmt::format("{} flattens documents, which no format here does", one_line(name)),
          "import a copy of the connector without it, and run it in the consumers' connectors"};
    const bool filters =
        name == "cursor.pipeline" || (loads && name == "snapshot.collection.filter.overrides");
    if (filters && !value.empty())
      throw UsageError{
          fmt::format("{} has no equivalent, so the config could show what it hides", name),
          "import a copy of the connector without it, and hide the same by hand, with a shape rule "
          "(docs/reference/shaping.md) or where (docs/reference/expressions.md)"};
  }
}

}  // namespace

std::vector<std::string> translate_mongodb_source(Translation& from, Section& source,
                                                  const std::optional<std::string>& offsets) {
  const Namespaces included = translate_collections(from, source);
  std::vector<std::string> tables(included.size());
  std::ranges::transform(included, tables.begin(), &Namespace::pattern);
  source.list("tables", tables.empty() ? std::vector<std::string>{"*.*"} : tables);
  // The URL's database is only where names without one are looked for.
  const bool names_one = !included.empty() && !included[0].database.empty();
  source.text("url", mongodb_url(from, names_one ? percent_encode(included[0].database) : "admin"));
  refuse_what_collections_lack(from, translate_snapshot(from, source));
  if (offsets) {
    source.text("start_after", time_before_offsets(*offsets));
    source.text("snapshot", "never");
  }
  // An event that is too large always comes in fragments.
  from.take_choice("cursor.oversize.handling.mode", {"fail", "split"});
  translate_capture_mode(from);
  translate_excluded_fields(from);
  return tables;
}

}  // namespace tidemark::importing
