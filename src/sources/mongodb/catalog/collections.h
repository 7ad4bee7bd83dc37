#pragma once

#include "config/config.h"
#include "sources/mongodb/client/connection.h"

namespace tidemark::mongodb {

// Which names the config asks for.
class Selection {
 public:
  explicit Selection(const Config& config);

  [[nodiscard]] bool includes(const TableName& name) const;
  // Those that it spells out.
  [[nodiscard]] std::set<TableName> named() const;
  // The one that holds them all, if one must.
  [[nodiscard]] const std::optional<std::string>& database() const { return database_; }
  // Whether a rule must still apply to a collection once it is renamed.
  [[nodiscard]] bool follows_renames() const { return follows_renames_; }

 private:
  std::vector<TablePattern> included_;
  std::vector<TablePattern> excluded_;
  std::optional<std::string> database_;
  bool follows_renames_;
};

// The server's own, and those that it fills on the way to a $out, a rename or a conversion.
bool is_internal(const TableName& name);

struct Collection {
  enum class Kind : std::uint8_t { Plain, View, TimeSeries };

  Kind kind = Kind::Plain;
  std::string uuid;
  // Its changes have pre-images and post-images.
  bool has_images = false;
};
using Collections = std::map<TableName, Collection>;

// In that database, or in all.
Collections list_collections(Connection& connection, const std::optional<std::string>& database);

}  // namespace tidemark::mongodb
