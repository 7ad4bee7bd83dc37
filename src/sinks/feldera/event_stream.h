#pragma once

#include <functional>
#include <string_view>
#include <utility>

#include "core/units.h"
#include "format/buffer.h"
#include "sinks/feldera/uplink.h"

namespace tidemark::feldera {

// Sends any number of events to one table, in requests of bounded size.
class EventStream {
 public:
  EventStream(Uplink& uplink, const InputTable& table, std::function<void()> on_sent)
      : uplink_{uplink}, table_{table}, on_sent_{std::move(on_sent)} {}

  // `row` is a JSON object.
  void add(std::string_view verb, std::string_view row) {
    events_.append(events_.size() == 0 ? '[' : ',');
    events_.append("{\"");
    events_.append(verb);
    events_.append("\":");
    events_.append(row);
    events_.append('}');
    if (events_.size() >= kRequestBytes) flush();
  }

  void flush() {
    if (events_.size() == 0) return;
    events_.append(']');
    uplink_.send(table_, events_.view());
    events_.clear();
    on_sent_();
  }

 private:
  static constexpr std::size_t kRequestBytes = kMiB;

  Uplink& uplink_;
  const InputTable& table_;
  std::function<void()> on_sent_;
  Buffer events_;
};

}  // namespace tidemark::feldera
