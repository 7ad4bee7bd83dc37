#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "core/selector.h"
#include "sources/postgres/documents/document.h"
#include "config/outbox_config.h"
#include "transform/shaper.h"
#include "sinks/sink.h"

namespace tidemark {

// How one session feeds one sink.
struct SinkLane {
  std::string name;
  Sink* sink = nullptr;
  Route route;
  Shaper shaper;
  // The source's encoding has bytes that are no character. See server_text.h.
  bool may_meet_bad_text = false;
  // For a lane that keeps nothing: a bad row is only logged.
  bool passes_over_bad_rows = false;
  // Null unless the sink gets outbox events.
  const OutboxConfig* outbox = nullptr;
  // The pipeline's. The route says which the sink gets.
  std::span<const Document> documents;
  std::optional<std::filesystem::path> dead_letter_file;
  std::shared_ptr<std::atomic<std::uint64_t>> dead_letters =
      std::make_shared<std::atomic<std::uint64_t>>();

  // By table id. Set while a table is backfilled, when the sink may lack the row that a change
  // leaves values to.
  std::shared_ptr<std::vector<std::atomic<bool>>> needs_whole_rows;
  // For a sink that hides replays: the highest commit LSN that it may have been sent, and how to
  // record a higher one durably.
  Lsn horizon;
  std::function<void(Lsn)> record_horizon;

  // Only for the last lane, which then follows the others. Called from another thread.
  std::function<void(BatchId)> others_durable_through;
};

}  // namespace tidemark
