// Makes the JSON of joined documents searchable.
//
// The server's own dynamic mapping would take a price of 10 for a whole number, and would refuse a
// document for one key too many or for a member that changes its type. So the column is mapped with
// `dynamic` off, and we map each member when it first appears. One for which there is no room is
// still stored. Only a value that its field would refuse has to be taken out.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "sinks/search/cluster.h"

namespace tidemark::search {

class JsonFields {
 public:
  // `properties` are the index's, and must outlive this object. New fields are added to them.
  explicit JsonFields(Json& properties, bool adds_fields = true)
      : properties_{properties}, adds_fields_{adds_fields} {}

  // Appends what can be indexed of a column's value, which is null if nothing can.
  void write(const std::string& column, std::string_view value, std::string& out);
  // Likewise for a top-level member of a collection's document, but false if nothing can. The
  // server would guess at one for which there is no room, so that is taken out too.
  bool write_member(const std::string& name, std::string_view value, std::string& out);

  // The top-level fields that have changed, and must reach the server before the document does.
  [[nodiscard]] const std::set<std::string>& grown() const { return grown_; }
  // The times that a value was taken out, and that one was left without a field.
  [[nodiscard]] std::size_t taken_out() const { return taken_out_; }
  [[nodiscard]] std::size_t unmapped() const { return unmapped_; }

 private:
  // False if the member must be taken out. `depth` counts objects and arrays.
  bool write_value(Json& siblings, std::string_view name, std::string_view value, int depth,
                   std::string& out);
  // The end of `siblings` if there is no room for a new field.
  Json::iterator find_or_add(Json& siblings, std::string_view name, std::string_view value,
                             int depth);
  void write_items(Json& siblings, std::string_view name, std::string_view array, int depth,
                   std::string& out);
  void write_members(Json& children, std::string_view object, int depth, std::string& out);
  [[nodiscard]] bool has_room(const Json& siblings, std::string_view name, int depth) const;

  Json& properties_;
  bool adds_fields_;
  bool is_column_ = true;
  std::string top_field_;
  std::set<std::string> grown_;
  std::size_t taken_out_ = 0;
  std::size_t unmapped_ = 0;
};

}  // namespace tidemark::search
