#include "sources/postgres/stream/slot_window.h"

#include <fmt/core.h>

#include <map>

#include "core/names.h"
#include "core/units.h"
#include "os/log.h"
#include "pgwire/wire_reader.h"
#include "sources/postgres/catalog/publication.h"
#include "sources/postgres/server.h"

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

std::optional<std::string> prepare_for_windows(Connection& sql, std::uint64_t most) {
  // Before these, advancing a slot could let vacuum remove catalog rows that decoding still needs.
  const std::map<int, int> first_safe_minor{{14, 18}, {15, 13}, {16, 9}, {17, 5}};
  const auto safe = first_safe_minor.find(sql.server_version() / 10000);
  if (safe != first_safe_minor.end() && sql.server_version() % 10000 < safe->second) {
    return fmt::format("it takes PostgreSQL {}.{} or later", safe->first, safe->second);
  }
  // Or the server would not notice that we have left, and would go on holding the slot.
  sql.query(
      "SELECT set_config('tcp_keepalives_idle', '20', false), "
      "set_config('tcp_keepalives_interval', '10', false), set_config('tcp_keepalives_count', '3', "
      "false), set_config('idle_session_timeout', '1min', false)");

  sql.query(
      "SELECT set_config(name, '500', false) FROM pg_settings WHERE name = "
      "'client_connection_check_interval' AND version() ~* 'linux'");
  if (sql.query("SHOW temp_file_limit").front().text(0) != "-1") return std::nullopt;
  try {
    sql.query(fmt::format("SET temp_file_limit = '{}kB'", most / kKiB));
    return std::nullopt;
  } catch (const SqlError&) {
    return fmt::format(
        "nothing would limit the server's temporary files. Fix: ALTER ROLE {} SET temp_file_limit "
        "= '{}kB';",
        quoted_role(sql), most / kKiB);
  }
}

void decode_in_small_pieces(Connection& sql) {
  sql.query(
      "SELECT set_config(name, least(setting::int, 4096)::text, false)"
      "  FROM pg_settings WHERE name = 'logical_decoding_work_mem'");
}

void advance_restart_lsn(Connection& sql, const std::string& slot, Lsn confirmed) try {
  sql.query("SELECT pg_replication_slot_advance($1, $2)", {slot, confirmed.text()},
            kLongestWindowQuery);
} catch (const SqlError& error) {
  // The next session streams, and so finds out whether a person is needed.
  throw RetryError{error.message()};
}

SlotWindow::SlotWindow(Connections connections, Options options, Lsn start, Lsn end)
    : connections_{std::move(connections)},
      options_{std::move(options)},
      confirmed_{start},
      end_{end} {
  connections_.reader.ask_for_copy(fmt::format(
      "COPY (SELECT lsn, data FROM pg_logical_slot_peek_binary_changes({}, '{}', NULL, "
      "'proto_version', '2',"
      " 'publication_names', {}, 'messages', 'true', 'streaming', '{}')) TO STDOUT (FORMAT binary)",
      quote_literal(options_.slot), end.text(),
      prepare_for_pgoutput(connections_.reader, options_.publication),
      options_.streaming ? "on" : "off"));
}

std::optional<StreamFrame> SlotWindow::read() {
  while (!exhausted_) {
    std::optional<std::span<char>> bytes;
    try {
      bytes = connections_.reader.read_copy();
    } catch (const SqlError& error) {
      if (built_) throw RetryError{error.message()};
      return refused(error.message());
    }
    exhausted_ = connections_.reader.copy_ended();
    if (exhausted_) return Keepalive{end_};
    if (!bytes) break;
    const bool is_first = !built_;
    // Any warning comes before the first row.
    if (is_first && connections_.reader.skipped_changes())
      return refused("the server skipped changes");
    if (is_first) built_ = Clock::now();
    if (const auto data = decode_window_row({bytes->data(), bytes->size()}, is_first)) return *data;
  }
  return std::nullopt;
}

// The walsender will either manage, or fail in a way that is understood.
std::optional<StreamFrame> SlotWindow::refused(std::string_view why) {
  log::info("the server refused to catch up through SQL: {}", why);
  exhausted_ = true;
  return std::nullopt;
}

void SlotWindow::send(const StatusUpdate& status) {
  if (!exhausted_ && Clock::now() - asked_ > kLongestWindowQuery)
    throw RetryError{"a window has held back the server's vacuum for too long"};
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
