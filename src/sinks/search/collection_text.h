// What an index holds of a collection: the document's own members, as plain values.
//
// The server refuses a whole document for one member that has a reserved name or does not suit its
// field. So such a member's whole value goes under `_tidemark.json`, and only what can be indexed
// of it stays in its place. A document that the server's parser refuses, as for a repeated name,
// is also kept whole, as a string under `_tidemark.text`.
#pragma once

#include <string>
#include <string_view>

#include "core/event.h"
#include "sinks/search/json_fields.h"

namespace tidemark::search {

// Without `_id`, unless the key is too long to be read from the id of the index's document.
std::string plain_document(const Table& table, Row row);
// `tag` is a guest's, or empty.
std::string indexed_document(std::string_view plain, JsonFields& fields, const std::string& tag);
// Undoes indexed_document(), but for what canonical_json() leaves out of account.
std::string restored_document(std::string_view stored);

}  // namespace tidemark::search
