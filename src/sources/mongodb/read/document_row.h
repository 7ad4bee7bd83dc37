#pragma once

#include <array>

#include "core/event.h"
#include "sources/mongodb/values/extended_json.h"
#include "sources/mongodb/values/keys.h"

namespace tidemark::mongodb {

// A document as a row of its collection's table, alike for a read and for the stream.
class DocumentRow {
 public:
  // Valid until the next call. `missing` stands for a document that is not there.
  Row of(const Element& id, Document document, Value::Kind missing = Value::Kind::Absent) {
    text_.clear();
    write_key(id, text_);
    mark_bad_text(text_, 0);
    const std::size_t key_size = text_.size();
    if (document) write_extended_json(document, text_);
    mark_bad_text(text_, key_size);
    row_ = {Value{text_.view().substr(0, key_size)},
            document ? Value{text_.view().substr(key_size)} : Value{missing}};
    return row_;
  }

 private:
  Buffer text_;
  std::array<Value, 2> row_{Value{}, Value{}};
};

}  // namespace tidemark::mongodb
