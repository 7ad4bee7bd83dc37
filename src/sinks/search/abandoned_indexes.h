// The indexes that this sink writes no more, and must empty of its own documents. Each index stays,
// with whatever its user has set and others have written.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sinks/search/table_indexes.h"
#include "sinks/search/written_indexes.h"

namespace tidemark::search {

class AbandonedIndexes {
 public:
  // Those of a sink that has been started.
  struct Means {
    Cluster& cluster;
    Bulk& bulk;
    Receipts& receipts;
  };
  using LiveTables = std::map<TableId, TableIndexes>;

  // See SinkContext::renamed_away.
  void add_former(std::shared_ptr<const Table> shape, Index index);
  void empty_former(const Means& means) const;

  // Notes the indexes that the config names no more, and that may show what `table` now hides.
  void find_exposed(const SinkContext& context, const SinkTable& table,
                    const WrittenIndexes& written, const WrittenIndexes::Contents& live);
  // Has `written` forget the content of each, once it has been dealt with.
  void empty_exposed(const Means& means, const LiveTables& live, WrittenIndexes& written);

 private:
  struct Former {
    std::shared_ptr<const Table> shape;
    Index index;
  };
  struct Exposed {
    std::string index;
    std::shared_ptr<const Table> shape;
    Claimant writer;
  };

  // Gives the id of a rebuild that was under way there, if any.
  static std::string empty_if_ours(const Means& means, const LiveTables& live, const Exposed& old,
                                   const std::string& name);

  std::vector<Former> former_;
  std::vector<Exposed> exposed_;
};

}  // namespace tidemark::search
