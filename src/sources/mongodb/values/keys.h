// A document's `_id` as text. No two documents have the same, and a document keeps its own.
//
// So 7, 7.0 and Decimal128 7.00 are all `7`: a replacement may change one into another, with no
// delete in between. An ObjectId is its 24 digits, and a string is itself unless it could be taken
// for something else. All the rest is Extended JSON.
#pragma once

#include <optional>

#include "format/buffer.h"
#include "sources/mongodb/values/bson.h"

namespace tidemark::mongodb {

void write_key(const Element& id, Buffer& out);
std::string key_text(const Element& id);
// Turns a key's text back into a document {_id: value}. Empty if no key has that text.
std::optional<Bson> parse_key(std::string_view marked);

}  // namespace tidemark::mongodb
