#include "sinks/search/collection_text.h"

#include <set>

#include "format/bson_values.h"
#include "format/json_members.h"
#include "format/json_text.h"
#include "sinks/keyed/collection_row.h"
#include "sinks/search/document_text.h"
#include "sinks/search/documents.h"
#include "sinks/search/mappings.h"

namespace tidemark::search {
namespace {

class ObjectText {
 public:
  void add(std::string_view quoted_name, std::string_view value) {
    text_ += text_.empty() ? '{' : ',';
    ((text_ += quoted_name) += ':') += value;
  }
  // All the members of `object` but those whose name is written so.
  void add_all(std::string_view object, std::string_view but = {}) {
    if (!object.starts_with('{')) return;
    const std::vector<std::string_view> parts = split_json(object);
    for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
      if (parts[i] != but) add(parts[i], parts[i + 1]);
    }
  }
  [[nodiscard]] bool empty() const { return text_.empty(); }
  [[nodiscard]] std::string text() const { return empty() ? "{}" : text_ + '}'; }

 private:
  std::string text_;
};

// The members that the server's parser takes, and of those that share a name the first.
std::string parsable_part(std::string_view plain) {
  ObjectText part;
  std::set<std::string_view> names;
  const std::vector<std::string_view> parts = split_json(plain);
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    ObjectText alone;
    alone.add(parts[i], parts[i + 1]);
    if (is_parsable_by_server(alone.text()) && names.insert(parts[i]).second)
      part.add(parts[i], parts[i + 1]);
  }
  return part.text();
}

// Gives the members from which something had to be taken out.
ObjectText add_indexable(std::string_view object, JsonFields& fields, ObjectText& document) {
  ObjectText whole_values;
  std::string value;
  const std::vector<std::string_view> parts = split_json(object);
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    const std::size_t before = fields.taken_out();
    value.clear();
    if (fields.write_member(unquoted_json(parts[i]), parts[i + 1], value))
      document.add(parts[i], value);
    if (fields.taken_out() > before) whole_values.add(parts[i], parts[i + 1]);
  }
  return whole_values;
}

}  // namespace

std::string plain_document(const Table& table, Row row) {
  std::string id;
  write_document_id(table, row, id);
  ObjectText members;
  members.add_all(document_in(table, row), id.starts_with("%%") ? "" : R"("_id")");
  return with_columns(plain_json(members.text()), table, row);
}

std::string indexed_document(std::string_view plain, JsonFields& fields, const std::string& tag) {
  ObjectText document;
  ObjectText own;
  if (!tag.empty()) own.add(R"("pipeline")", json_string(tag));
  if (!is_parsable_by_server(plain)) {
    add_indexable(parsable_part(plain), fields, document);
    own.add(R"("text")", json_string(plain));
  } else if (const ObjectText whole = add_indexable(plain, fields, document); !whole.empty()) {
    own.add(R"("json")", whole.text());
  }
  if (!own.empty()) document.add(json_string(kOwnField), own.text());
  return document.text();
}

std::string restored_document(std::string_view stored) {
  const std::string own_name = json_string(kOwnField);
  const std::string_view own = raw_member(stored, own_name);
  if (const std::string_view text = raw_member(own, R"("text")"); !text.empty())
    return unquoted_json(text);
  ObjectText document;
  document.add_all(stored, own_name);
  document.add_all(raw_member(own, R"("json")"));
  return document.text();
}

}  // namespace tidemark::search
