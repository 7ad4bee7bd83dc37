#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sources/mysql/binlog/event_spool.h"

namespace tidemark::mysql {

// One transaction's savepoints. The binlog does not say when one is released, so all but the latest
// wait on disk.
class Savepoints {
 public:
  void set(const std::string& name, EventSpool::Mark mark, const std::filesystem::path& directory);
  // A savepoint that was set before the first change is not logged, so an unknown name gives the
  // start.
  EventSpool::Mark find(const std::string& name);
  void clear();

 private:
  std::map<std::string, EventSpool::Mark> latest_;
  std::unique_ptr<RecordFile> file_;
  // The offsets of the file's records, each of which was once `latest_`.
  std::vector<std::uint64_t> offsets_;
};

}  // namespace tidemark::mysql
