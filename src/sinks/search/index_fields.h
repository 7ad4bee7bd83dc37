#pragma once

#include <memory>
#include <string>

#include "sinks/search/document_text.h"
#include "sinks/search/index.h"

namespace tidemark::search {

// The sink's `mappings`, in the order of its words.
enum class Mappings : std::uint8_t {
  Dynamic,
  Source,
  // As Source, unless the index's own mappings turn `dynamic` off.
  Unset,
};

// How to get an index that has the source's types.
std::string remapping_fix(const std::string& index, Mappings mappings);
// Warns of each field of the index that would lose or refuse its column's values.
void report_flaws(Index& index, const Table& shape, Mappings mappings);

// The columns whose type has changed since they were mapped, so that their fields no longer suit.
std::set<std::string> outgrown_fields(Index& index, const Table& shape);

// Keeps an index's fields ahead of the documents that need them.
class IndexFields {
 public:
  IndexFields(Index& index, Mappings mappings, bool is_joined)
      : index_{index}, mappings_{mappings}, is_joined_{is_joined} {}

  // The columns whose fields the server seems to have guessed, and that lose values or misorder
  // them. A field that was there before any document is somebody's choice, however it looks.
  [[nodiscard]] std::set<std::string> misguessed(const Table& shape) const;
  // Those and the outgrown ones, which all take a new index.
  [[nodiscard]] std::set<std::string> unfit(const Table& shape) const;
  // Maps the columns that have no field yet.
  void follow(const Table& shape);
  // The document for a row of the shape last followed. Valid until this or `text` is used again.
  std::string_view document(Row row, DocumentText& text);

 private:
  void record_kinds(const Table& shape, const std::set<std::string>& unmapped);
  void add_field(const std::string& name, Json mapping, std::set<std::string>& grown);

  Index& index_;
  Mappings mappings_;
  // Only a joined document's JSON is searchable.
  bool is_joined_;
  std::shared_ptr<const Table> shape_;
  std::set<std::string> json_columns_;
  bool maps_columns_ = false;
  // Holds the text that document() last returned for a MongoDB collection.
  std::string document_;
};

}  // namespace tidemark::search
