#pragma once

#include "core/settings.h"
#include "format/json_events.h"
#include "sinks/sink.h"

namespace tidemark {

// One event a line, for the sinks that write a log.
class JsonLines {
 public:
  // Reads the keys `format` and `transaction_events`.
  explicit JsonLines(const Setting& section);

  // Refuses two tables that would go by one name.
  void bind(const std::vector<SinkTable>& tables);
  // False if this kind of event is left out.
  bool append(const Event& event, SourceRows& source, Buffer& out);

 private:
  bool transaction_events_ = false;
  JsonEventEncoder encoder_{{}};
};

}  // namespace tidemark
