// For sinks that hold a collection's document itself, and not a row of `_id` and `document`.
#pragma once

#include <string>
#include <string_view>

#include "core/event.h"

namespace tidemark {

// Whether it is a collection's `document` or `_id`, which are no members of what such a sink holds.
bool is_document_or_its_id(const Table& table, const Column& column);

// In Extended JSON. An empty object if the shape hides all of it.
std::string_view document_in(const Table& table, Row row);
// With each other column, such as a computed one, as a member in the place of any of its name.
std::string with_columns(std::string_view document, const Table& table, Row row);

}  // namespace tidemark
