#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/shape_rule.h"
#include "core/schema.h"

// Shape rules and a MongoDB collection's `_id`, which is in each row twice: as the key column, and
// as a member of the column `document`. Hiding only one of the two would leave the value visible.
namespace tidemark {

// Hides the member as the column `_id` is hidden. Nothing if that is neither excluded nor masked.
std::optional<JsonHiding> hiding_of_id_member(bool is_excluded, const std::optional<Mask>& mask);

// For a collection whose column `_id` is visible. Throws UsageError if a path hides the member,
// unless its rule lets the key show it.
void refuse_paths_into_id(const std::vector<ShapeRule>& rules, const Table& collection);

// Throws the UsageError for a rule that names a document's field as if it were a column.
[[noreturn]] void refuse_bare_field(const std::string& name);

}  // namespace tidemark
