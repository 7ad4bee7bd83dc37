#pragma once

#include "core/settings.h"
#include "format/buffer.h"
#include "format/record.h"
#include "format/record_options.h"

namespace tidemark {

// Records as JSON on one line, for sinks that have no place of their own for topics and keys.
class RecordJson {
 public:
  // Reads the key `contents`, and turns off in `options` what would not be shown.
  RecordJson(const Setting& section, RecordOptions& options);

  [[nodiscard]] bool values_only() const { return values_only_; }
  void write(const Record& record, Buffer& out) const;

 private:
  bool values_only_;
};

}  // namespace tidemark
