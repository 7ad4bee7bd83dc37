#pragma once

#include "config/config.h"
#include "sources/mongodb/client/connection.h"

namespace tidemark::mongodb {

// Decides which collections the config selects.
class Selection {
 public:
  explicit Selection(const Config& config);

  [[nodiscard]] bool includes(const TableName& name) const;
  // The collections that the config names exactly, and not by a pattern.
  [[nodiscard]] std::set<TableName> named() const;
  // The one database that holds all selected collections. Empty if they may span several.
  [[nodiscard]] const std::optional<std::string>& database() const { return database_; }
  // Whether a rule must still apply to a collection once it is renamed.
  [[nodiscard]] bool follows_renames() const { return follows_renames_; }

 private:
  std::vector<TablePattern> included_;
  std::vector<TablePattern> excluded_;
  std::optional<std::string> database_;
  bool follows_renames_;
};

// Whether the collection is the server's own, or a temporary one for a $out, a rename or a
// conversion.
bool is_internal(const TableName& name);

struct Collection {
  enum class Kind : std::uint8_t { Plain, View, TimeSeries };

  Kind kind = Kind::Plain;
  std::string uuid;
  // The collection has changeStreamPreAndPostImages enabled.
  bool has_images = false;
};
using Collections = std::map<TableName, Collection>;

// Lists one database's collections, or those of all user databases if none is given.
Collections list_collections(Connection& connection, const std::optional<std::string>& database);

}  // namespace tidemark::mongodb
