#include "sources/postgres/stream/slot_window.h"

#include <fmt/core.h>

#include <utility>

#include "core/names.h"
#include "os/log.h"
#include "pgwire/wire_reader.h"
#include "sources/postgres/catalog/publication.h"

namespace tidemark::postgres {

std::optional<XLogData> decode_window_row(std::string_view bytes, bool is_first) {
  constexpr std::string_view kSignature{"PGCOPY\n\xFF\r\n\0", 11};
  WireReader in{bytes};
  if (is_first) {
    if (in.bytes(kSignature.size()) != kSignature) in.fail("is not the start of a binary COPY");
    in.integer<std::uint32_t>();  // Flags, unused.
    in.bytes(in.integer<std::uint32_t>());
  }
  const auto columns = in.integer<std::int16_t>();
  if (columns == -1) return std::nullopt;
  if (columns != 2 || in.integer<std::uint32_t>() != sizeof(Lsn))
    in.fail("is not a position and a change");
  const XLogData data{.start = in.lsn(), .payload = in.bytes(in.integer<std::uint32_t>())};
  in.expect_end();
  return data;
}

SlotWindow::SlotWindow(Connections connections, Options options, WindowSpan span,
                       const std::optional<std::string>& copy)
    : Window{span},
      connections_{std::move(connections)},
      options_{std::move(options)},
      confirmed_{span.start} {
  std::string slot = quote_literal(options_.slot);
  std::string filter;
  if (copy) {
    slot = fmt::format(
        "(SELECT slot_name FROM pg_replication_slot_advance({0}, '{1}')"
        "  WHERE end_lsn = '{1}')",
        quote_literal(*copy), span.start.text());
    // The filter passes every row. It is there to drop the copy before the first row is sent, so
    // that a reader that stalls keeps no WAL on the server.
    filter = fmt::format("WHERE lsn >= (SELECT pg_lsn '0/0' FROM pg_drop_replication_slot({}))",
                         quote_literal(*copy));
  }
  connections_.reader.ask_for_copy(fmt::format(
      "COPY (SELECT lsn, data FROM pg_logical_slot_peek_binary_changes({}, '{}', NULL,"
      " 'proto_version', '2', 'publication_names', {}, 'messages', 'true', 'streaming', '{}') {})"
      " TO STDOUT (FORMAT binary)",
      slot, span.end.text(), prepare_for_pgoutput(connections_.reader, options_.publication),
      options_.streaming ? "on" : "off", filter));
}

bool SlotWindow::is_being_built() {
  if (!built_ && !exhausted_) first_frame_ = receive();
  return !built_ && !exhausted_;
}

std::optional<StreamFrame> SlotWindow::read() {
  return first_frame_ ? std::exchange(first_frame_, std::nullopt) : receive();
}

std::optional<StreamFrame> SlotWindow::receive() {
  while (!exhausted_) {
    std::optional<std::span<char>> bytes;
    try {
      bytes = connections_.reader.read_copy();
    } catch (const SqlError& error) {
      if (built_) throw RetryError{error.message()};
      return refused(error.message());
    }
    exhausted_ = connections_.reader.copy_ended();
    if (exhausted_) return Keepalive{span().end};
    if (!bytes) break;
    const bool is_first = !built_;
    // Any warning comes before the first row.
    if (is_first && connections_.reader.skipped_changes())
      return refused("the server skipped changes");
    if (is_first) built_ = Clock::now();
    if (const auto data = decode_window_row({bytes->data(), bytes->size()}, is_first)) {
      bytes_read_ += data->payload.size();
      return *data;
    }
  }
  return std::nullopt;
}

// The walsender will either manage, or fail in a way that is understood.
std::optional<StreamFrame> SlotWindow::refused(std::string_view why) {
  log::info("the server refused to catch up through SQL: {}", why);
  exhausted_ = true;
  return std::nullopt;
}

bool SlotWindow::is_overdue() const {
  return !exhausted_ && Clock::now() - asked_ > kLongestWindowQuery;
}

void SlotWindow::send(const StatusUpdate& status) {
  if (is_overdue()) throw RetryError{"a window has held back the server's vacuum for too long"};
  if (status.flushed <= confirmed_) {
    connections_.control.query("SELECT");
    return;
  }
  // A walsender takes the position at once. In SQL, the server would first read the window again.
  if (!walsender_) walsender_.emplace(connections_.open_replication(), options_);
  walsender_->send(status);
  confirmed_ = status.flushed;
}

}  // namespace tidemark::postgres
