// Evidence that a topic is still the one that we wrote to.
//
// Offsets never go back, and a topic keeps its id. So a topic that is missing, has another id, or
// ends before an offset that was acknowledged has lost records. Offsets tell even where the library
// or the broker has no ids, and also of a log that an unclean election cut short.
//
// The evidence is kept in the sink's notes, because a topic has no place for it that its consumers
// would not see. A stored format: see docs/reference/kafka.md.
#pragma once

#include <map>
#include <set>
#include <string>

#include "sinks/kafka/admin.h"
#include "sinks/sink.h"

namespace tidemark::kafka {

struct Extent {
  std::string id;
  // Keys are spread over this many. A topic keeps the number when it gains partitions, since a
  // key's records are ordered, and a tombstone removes them, only within one partition.
  int key_partitions = 0;
  // Each partition reaches at least this far.
  Ends ends;
  // Seen to have lost records, which the pipeline has not been told yet.
  bool lost = false;

  [[nodiscard]] bool is_empty() const;
  // Whether the topic as it is `now` lacks records that it had.
  [[nodiscard]] bool is_lost_in(const Extent& now) const;
};

class Extents {
 public:
  Extents(Notes notes, std::string cluster);

  // False for a new sink, and for one that an earlier release ran.
  [[nodiscard]] bool were_kept() const { return were_kept_; }
  // Null unless the topic is followed. The pointer stays valid for the life of this object.
  Extent* find(const std::string& name);
  // Follows these topics from now on, and returns those that have lost records. Nothing of ours may
  // be on its way to them.
  std::set<std::string> follow(Admin& admin, const std::set<std::string>& names);
  // The pipeline has recorded whatever follow() returned, so the old evidence may be replaced.
  void start();

  // Has watch() throw, and the next session's follow() return the topic.
  void report_loss(Extent& extent) { extent.lost = has_loss_ = true; }
  void acknowledged(Extent& extent, std::int32_t partition, std::int64_t offset);
  // Saves the evidence, and looks at some of the topics, when either is due. Throws RetryError for
  // a topic that has lost records, so that the next session refills it.
  void watch(Client& client);
  void close() noexcept;

 private:
  void look_at_some(Client& client);
  void throw_if_lost();
  void save();

  Notes notes_;
  std::string cluster_;
  std::map<std::string, Extent> extents_;
  std::set<std::string> followed_;
  std::string saved_;
  std::string last_looked_at_;
  bool were_kept_ = false;
  bool has_started_ = false;
  bool has_loss_ = false;
  // A topic has got its first record, so the notes would not yet show its loss.
  bool has_news_ = false;
  Instant earliest_save_;
  Instant latest_save_;
  Instant next_look_;
};

}  // namespace tidemark::kafka
