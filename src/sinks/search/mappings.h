// How columns become fields. `properties` is always that member of a mapping, as the server has it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/schema.h"
#include "sinks/search/cluster.h"

namespace tidemark::search {

// The one field of a document that is no column. See document_text.h.
inline constexpr const char* kOwnField = "_tidemark";

// Under each of these, a value that the field cannot index, such as NaN, is still in the source.
Json keyword_mapping();
Json text_mapping();
Json lenient_mapping(const char* type);
Json mapping_of(const Column& column);
Json own_field_mapping();

bool holds_json(const Column& column);
bool is_object_mapping(const Json& field);
// The server reads a dot in a name as a step into an object. Null if the name is not mapped.
const Json* find_field(const Json& properties, std::string_view name);
// With the subfields, as the server's limit counts them.
std::size_t count_fields(const Json& properties);

// Whether the server takes it as the name of a member, at any depth.
bool is_field_name(std::string_view name);
// Whether a top-level member of that name would be taken for the server's own field, or for ours.
bool is_reserved_name(std::string_view name);
// Throws StopError for a column that no document can hold under its name.
void require_field_names(const Table& table);

// How `field` would lose or refuse the column's values, such as "cuts off fractions".
std::optional<std::string> flaw_of(const Column& column, const Json& field);
// A short name for how a field indexes its values, such as "double+keyword".
std::string field_kind(const Json& field);
// Whether it is only what the server makes up from the documents that it is sent.
bool is_guesswork(const Json& field);

}  // namespace tidemark::search
