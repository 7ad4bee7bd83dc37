#include "config/collection_id.h"

#include <fmt/core.h>

#include "config/column_naming.h"
#include "core/error.h"
#include "core/text.h"

namespace tidemark {
namespace {

[[noreturn]] void refuse_path_into_id(const Table& collection) {
  throw UsageError{
      fmt::format("a path in the shape reaches document._id of {}, which the key would still show",
                  collection.name.text()),
      R"(hide both with mask = { _id = { hash = "${SECRET}" } }, or set )"
      "exclude_keeps_key = true in that rule to let the key show it"};
}

}  // namespace

std::optional<JsonHiding> hiding_of_id_member(bool is_excluded, const std::optional<Mask>& mask) {
  if (!is_excluded && !mask) return std::nullopt;
  return JsonHiding{{"_id"}, is_excluded ? std::nullopt : mask};
}

void refuse_paths_into_id(const std::vector<ShapeRule>& rules, const Table& collection) {
  for (const ShapeRule& rule : rules) {
    for (const auto& [pattern, hiding] : rule.json_hidings) {
      if (names_column(pattern, collection, "document") && !rule.exclude_keeps_key &&
          is_spelled_alike(hiding.path.front().value_or("_id"), "_id"))
        refuse_path_into_id(collection);
    }
  }
}

void refuse_bare_field(const std::string& name) {
  throw UsageError{
      fmt::format("shape names column {}, and a collection has only _id and document", name),
      fmt::format("in exclude and mask, write a field as document.{}", name)};
}

}  // namespace tidemark
