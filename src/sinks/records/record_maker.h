#pragma once

#include <memory>
#include <optional>

#include "format/record_encoder.h"
#include "sinks/records/registry_client.h"
#include "sinks/records/row_router.h"
#include "sinks/sink.h"

namespace tidemark {

// The part that all sinks that carry messages share: settings, format, registry and heartbeats.
// Its life cycle is its sink's.
class RecordMaker {
 public:
  enum class Headers : std::uint8_t { AreRecords, AreTheSinks };

  explicit RecordMaker(const Setting& section, Headers headers = Headers::AreRecords);

  // The sink may adjust them until it opens.
  [[nodiscard]] RecordOptions& options() { return context_.options; }
  [[nodiscard]] const RecordOptions& options() const { return context_.options; }
  // Filled in by open().
  [[nodiscard]] const RecordContext& context() const { return context_; }
  [[nodiscard]] SinkCapabilities capabilities() const;

  void open(const SinkContext& context);
  void start(const SinkSession& session);
  // The topics that the table's rows may be on.
  [[nodiscard]] std::vector<std::string> topics_of(const Table& table) const;
  // Call before each delivery is encoded. See RowRouter::expect().
  void expect(std::span<const Event> events) {
    if (router_) router_->expect(events);
  }
  void encode(const Event& event, RecordOutput& out) {
    session_.rejects->guard(event, [&] {
      router_ ? router_->encode(event, *session_.source, out)
              : encoder_->encode(event, {}, *session_.source, out);
    });
  }
  // Sends a heartbeat if one is due. Returns when to call again, if ever.
  std::optional<Instant> heartbeat(RecordOutput& out);

 private:
  RecordContext context_;
  std::optional<RegistryClient> registry_;
  std::unique_ptr<RecordEncoder> encoder_;
  // Null unless the topic's template names a column, or there are headers.
  std::unique_ptr<RowRouter> router_;
  SinkSession session_;
  Instant next_heartbeat_;
};

}  // namespace tidemark
