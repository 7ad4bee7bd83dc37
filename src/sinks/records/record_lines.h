#pragma once

#include "core/units.h"
#include "sinks/records/record_json.h"
#include "sinks/records/record_maker.h"

namespace tidemark {

// One record a line, for the sinks that write a log.
class RecordLines final : public RecordOutput {
 public:
  explicit RecordLines(const Setting& section)
      : maker_{section}, json_{section, maker_.options()} {}

  [[nodiscard]] RecordMaker& maker() { return maker_; }
  [[nodiscard]] const RecordMaker& maker() const { return maker_; }
  [[nodiscard]] Buffer& buffer() { return buffer_; }
  [[nodiscard]] bool is_worth_writing() const { return buffer_.size() >= 256 * kKiB; }

  // Whether each change gives one native event, which holds its position. Outbox events do not.
  [[nodiscard]] bool are_native_events() const {
    const RecordOptions& options = maker_.options();
    return options.format == RecordOptions::Format::Json && json_.values_only() &&
           options.truncates != RecordOptions::Truncates::Skip;
  }

  // False if the event gives no line.
  bool append(const Event& event) {
    const std::size_t before = buffer_.size();
    maker_.encode(event, *this);
    return buffer_.size() > before;
  }

  std::optional<Instant> heartbeat() { return maker_.heartbeat(*this); }

 private:
  void add(const Record& record) override {
    json_.write(record, buffer_);
    buffer_.append('\n');
  }

  RecordMaker maker_;
  RecordJson json_;
  Buffer buffer_;
};

}  // namespace tidemark
