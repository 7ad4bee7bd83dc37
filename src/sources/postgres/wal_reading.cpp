#include "sources/postgres/wal_reading.h"

#include <fmt/core.h>

#include "sources/postgres/server.h"
#include "sources/postgres/slot.h"
#include "sources/postgres/stream_record.h"

namespace tidemark::postgres {

// Short, so that a server that has gone silent is soon left for its successor.
constexpr std::chrono::seconds kReadingTimeout{10};

SourceHealth read_wal(Connection& sql, const std::string& slot) {
  const Instant asked = Clock::now();
  // Only the insert position is sure to follow a commit made with synchronous_commit off.
  const Result result = sql.query(
      fmt::format("SELECT {}, {}, pg_is_in_recovery(),"
                  " (extract(epoch FROM clock_timestamp()) * 1000000)::int8,"
                  " pg_size_bytes(current_setting('max_slot_wal_keep_size')),"
                  " wal_status, coalesce(confirmed_flush_lsn, '0/0'), restart_lsn,"
                  " safe_wal_size, active, slot_name, pg_postmaster_start_time()"
                  " FROM (SELECT) AS here LEFT JOIN pg_get_replication_slots() ON slot_name = $1",
                  kInsertedWalEnd, kFlushedWalEnd),
      {slot}, kReadingTimeout);
  const Timestamp halfway = wall_clock_now() - std::chrono::duration_cast<Timestamp::duration>(
                                                   (Clock::now() - asked) / 2);
  const ResultRow row = result.front();
  SourceHealth reading{
      .asked = asked,
      .inserted = row.lsn(0),
      .flushed = row.lsn(1),
      .standby = row.flag(2),
      .started_at = row.text(11),
      .clock_lead = Timestamp{Timestamp::duration{row.number<std::int64_t>(3)}} - halfway,
      .retention_limit = parse_integer<std::uint64_t>(row.text(4))};
  if (row.is_null(10)) return reading;
  const Lsn restart = std::min(Lsn::parse(row.text(7)).value_or(reading.flushed), reading.flushed);
  reading.retention = {row.lsn(6), reading.flushed.offset() - restart.offset(), row.text(5),
                       parse_integer<std::int64_t>(row.text(8)), row.flag(9)};
  return reading;
}

void nudge_wal(Connection& sql) {
  sql.query("SELECT pg_current_xact_id() WHERE NOT pg_is_in_recovery()");
}

Lsn reachable_position(Connection& sql, std::optional<Lsn> lsn) {
  const SourceHealth wal = read_wal(sql);
  const Lsn wanted = lsn.value_or(wal.inserted);
  if (wal.may_stall_before(wanted)) nudge_wal(sql);
  return lsn ? wal.beyond(wanted) : wanted;
}

namespace {

class SlotProbe final : public SourceProbe {
 public:
  SlotProbe(const SourceConfig& source, std::stop_token stop)
      : slot_{source.slot}, sql_{source.endpoint, std::move(stop)} {}

  SourceHealth health() override {
    return ask([&](Connection& sql) { return read_wal(sql, slot_); });
  }
  void nudge() override { ask(nudge_wal); }
  Lsn reachable(std::optional<Lsn> offset) override {
    return ask([&](Connection& sql) { return reachable_position(sql, offset); });
  }

  // A slot of that name is somebody else's on another server, or beyond what we ever confirmed.
  bool retains_for(const SourceMemory& memory) override {
    const auto record = StreamRecord::of(memory);
    return ask([&](Connection& sql) {
      const std::optional<Slot> slot = find_slot(sql, slot_);
      return slot && record && record->slot == slot_ &&
             (!memory.released || slot->confirmed <= memory.released->offset) &&
             is_database(record->server, database_id(sql));
    });
  }

  void give_up_retention(std::uint64_t budget) override {
    const std::string over =
        fmt::format("FROM pg_replication_slots WHERE slot_name = $1 AND {} - restart_lsn > {}",
                    kFlushedWalEnd, budget);
    ask([&](Connection& sql) {
      sql.query("SELECT pg_terminate_backend(active_pid, 5000) " + over, {slot_});
      sql.query("SELECT pg_drop_replication_slot(slot_name) " + over, {slot_});
    });
  }

 private:
  template <typename Work>
  std::invoke_result_t<Work, Connection&> ask(Work work) {
    try {
      sql_.close_if_old(Clock::now());
      return work(sql_.get());
    } catch (...) {
      sql_.close();
      throw;
    }
  }

  std::string slot_;
  BriefConnection sql_;
};

}  // namespace

std::unique_ptr<SourceProbe> make_probe(const SourceConfig& source, std::stop_token stop) {
  return std::make_unique<SlotProbe>(source, std::move(stop));
}

}  // namespace tidemark::postgres
