// BSON as Extended JSON from which any driver gets the same types and values back.
//
// libbson has two forms, and neither will do: the relaxed one forgets that a number was an Int64,
// and the canonical one wraps every number. This is the relaxed form, with the canonical spelling
// for whatever that would lose.
#pragma once

#include "format/buffer.h"
#include "sources/mongodb/values/bson.h"

namespace tidemark::mongodb {

void write_extended_json(Document document, Buffer& out);
void write_extended_json(const Element& value, Buffer& out);
// The server takes strings that are not UTF-8. See core/bad_bytes.h.
void mark_bad_text(Buffer& out, std::size_t start);

}  // namespace tidemark::mongodb
