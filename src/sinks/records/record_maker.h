#pragma once

#include <memory>
#include <optional>

#include "format/record_encoder.h"
#include "sinks/records/registry_client.h"
#include "sinks/sink.h"

namespace tidemark {

// The part that all sinks that carry messages share: settings, format, registry and heartbeats.
// Its life cycle is its sink's.
class RecordMaker {
 public:
  explicit RecordMaker(const Setting& section);

  // The sink may adjust them until it opens.
  [[nodiscard]] RecordOptions& options() { return context_.options; }
  [[nodiscard]] const RecordOptions& options() const { return context_.options; }
  // Filled in by open().
  [[nodiscard]] const RecordContext& context() const { return context_; }
  [[nodiscard]] SinkCapabilities capabilities() const;

  void open(const SinkContext& context);
  void start(const SinkSession& session);
  void encode(const Event& event, RecordOutput& out) {
    session_.rejects->guard(event, [&] { encoder_->encode(event, *session_.source, out); });
  }
  // Sends one if it is due. Returns when to call again, if ever.
  std::optional<Instant> heartbeat(RecordOutput& out);

 private:
  RecordContext context_;
  std::optional<RegistryClient> registry_;
  std::unique_ptr<RecordEncoder> encoder_;
  SinkSession session_;
  Instant next_heartbeat_;
};

}  // namespace tidemark
