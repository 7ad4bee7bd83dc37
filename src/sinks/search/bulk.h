#pragma once

#include <string>
#include <utility>
#include <vector>

#include "format/buffer.h"
#include "sinks/search/cluster.h"
#include "sinks/search/index_fields.h"
#include "sinks/sink.h"

namespace tidemark::search {

// Gathers actions, and sends them one request at a time until each has had its effect.
class Bulk {
 public:
  struct Action {
    // `event` and `index` must live until send() has returned.
    const Event& event;
    const std::string& index;
    std::string_view id;
    std::int64_t version;
  };

  Bulk(Cluster& cluster, std::string sink_name, SinkSession session, std::size_t max_size,
       Mappings mappings)
      : cluster_{cluster},
        sink_name_{std::move(sink_name)},
        session_{std::move(session)},
        max_size_{max_size},
        mappings_{mappings} {}

  // Both first send the earlier actions if the request is full.
  void put(const Action& action, std::string_view document);
  void remove(const Action& action);

  void send();
  // Whether the server failed to answer since this was last asked, and so may have restarted.
  bool was_interrupted() { return std::exchange(interrupted_, false); }

 private:
  // Offsets in text_.
  struct Item {
    const Event* event;
    const std::string* index;
    std::int64_t version;
    std::size_t start;
    // Index and id stand between these two.
    std::size_t target_start;
    std::size_t target_end;
    std::size_t end;
  };

  void add(std::string_view verb, const Action& action, std::string_view document);
  void send_until_done(std::vector<Item> items);
  std::optional<Answer> post(const std::vector<Item>& items, std::string& trouble);
  std::vector<Item> unfinished(const std::vector<Item>& items, const Json& results,
                               std::string& trouble);
  Item with_version(const Item& item, std::int64_t version);
  void reject_for_mapping(const Item& item, const Json& result) const;
  void reject(const Item& item, const std::string& reason, std::string_view fix) const;

  Cluster& cluster_;
  std::string sink_name_;
  SinkSession session_;
  std::size_t max_size_;
  Mappings mappings_;
  Buffer text_;
  std::vector<Item> items_;
  bool interrupted_ = false;
};

}  // namespace tidemark::search
