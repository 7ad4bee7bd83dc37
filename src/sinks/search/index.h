#pragma once

#include <memory>
#include <set>
#include <string>

#include "sinks/search/cluster.h"
#include "sinks/search/versions.h"

namespace tidemark::search {

struct IndexOptions {
  bool mappings_from_source = false;
  // For an index that we create.
  Json settings = Json::object();
};

// One table's index. Our claim on it, and its versions, are kept in its mapping's `_meta`, so they
// go when it goes. A stored format: see docs/search.md.
class Index {
 public:
  // Only reads. Refuses an index that another pipeline has claimed.
  Index(Cluster& cluster, std::string name, std::string pipeline, const IndexOptions& options);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool is_ours() const { return is_ours_; }
  [[nodiscard]] bool has_been_claimed() const { return meta_.contains("tidemark"); }
  // Creates it if need be. `used` is above the versions sent to any earlier index of that name.
  void claim(const Table& shape, const Epoch& epoch, std::int64_t used);
  [[nodiscard]] std::int64_t ceiling() const { return versions_.ceiling; }
  // Throws RetryError if it has been deleted or replaced since.
  void check();

  // Adds mappings for new columns, if asked to.
  void follow(const Table& shape);
  std::int64_t version_of(const Event& event);

 private:
  // Null if there is no such index.
  Json describe(const std::string& filter);
  void read();
  void read_claim(const Json& claim);
  void save();

  Cluster& cluster_;
  std::string name_;
  std::string path_;
  std::string pipeline_;
  const IndexOptions& options_;
  // Empty while there is no index.
  std::string uuid_;
  bool is_ours_ = false;
  Json meta_ = Json::object();
  std::set<std::string> mapped_;
  std::shared_ptr<const Table> followed_;
  Epoch epoch_;
  Versions versions_;
};

}  // namespace tidemark::search
