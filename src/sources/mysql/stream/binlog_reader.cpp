#include "sources/mysql/stream/binlog_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/text.h"
#include "os/log.h"

namespace tidemark::mysql {
namespace {

using namespace std::chrono_literals;
using Outcome = Group::Outcome;

// The caller's receipts and timers are looked at after this many events, at the latest.
constexpr int kEventsPerTurn = 2048;

bool sets_off(const Cascade& cascade, const MappedTables::Mapped& parent, const Event* change,
              Op op) {
  if (op != Op::Update) return op == Op::Delete && cascade.on_delete;
  return std::ranges::any_of(cascade.on_update, [&](const std::string& name) {
    const std::vector<LoggedColumn>& columns = parent.map.columns;
    const auto column = std::ranges::find(columns, name, &LoggedColumn::name);
    if (change == nullptr || column == columns.end()) return true;
    const auto place = static_cast<std::size_t>(column - columns.begin());
    return change->old_row[place].has_text() &&
           (!change->new_row[place].has_text() ||
            change->old_row[place].text() != change->new_row[place].text());
  });
}

}  // namespace

BinlogReader::BinlogReader(Setup setup)
    : setup_{std::move(setup)},
      survey_{*setup_.survey},
      tables_{survey_},
      bystanders_{survey_.bystanders},
      groups_{{*survey_.charsets,
               survey_.dialect == Dialect::MariaDb,
               survey_.server.folds_table_names(),
               std::bind_front(&MappedTables::is_wanted, &tables_),
               {survey_.source().spill_dir, survey_.source().spill_limit},
               survey_.recorded.began_at}},
      trail_{survey_.start},
      start_{survey_.start.checkpoint()},
      released_{start_.offset},
      announced_{trail_.passed().boundary()},
      dump_{survey_.source(), survey_.server, trail_.passed(), *setup_.request.wakeup,
            setup_.request.stop},
      writers_{load_writers(setup_.request.notes)} {
  if (setup_.claim) setup_.claim->connection().require_server(survey_.server.identity());
  comparing_.ran(Clock::now(), Clock::now());
  if (setup_.purpose != Purpose::Verify)
    log::info("streaming the binlog after GTIDs \"{}\"", survey_.start.passed.text());
}

ChangeReader::Input BinlogReader::read(Batcher& out, const Conditions& conditions, Instant now) {
  // After a failover, the old server may stay silent for a long time.
  if (const auto& health = conditions.health; health && setup_.claim &&
                                              health->asked > next_ping_ - 5s &&
                                              health->started_at != survey_.id.started_at)
    throw RetryError{"the source has become another server"};
  if (setup_.claim) look_after_source(now);
  out.keepalive(std::max(announced_, released_));
  if (!conditions.has_room) return Input::More;
  Input input = Input::More;
  const std::uint64_t batches = out.batches();
  for (int turn = 0; turn < kEventsPerTurn && out.batches() == batches && input == Input::More;
       ++turn) {
    if (open_ != nullptr) {
      deliver_next(out, now);
    } else if (const auto event = dump_.next()) {
      const EventType type = BinlogEvent{*event}.type;
      is_idle_ = type == EventType::Heartbeat || type == EventType::Heartbeat2;
      if (Group* const group = groups_.take(*event)) take_group(*group, out, now);
    } else {
      input = Input::Drained;
    }
  }
  if (latest_ && trail_.passed().contains(latest_->gtid))
    trail_.note(*std::exchange(latest_, std::nullopt));
  return input;
}

Runner::Turn BinlogReader::next_turn(Input input, const Conditions& conditions, Instant now) {
  return {input == Input::More && conditions.has_room ? now : now + 500ms};
}

// DDL with sql_log_bin = 0, and GTIDs that are declared purged, are in no event.
void BinlogReader::look_after_source(Instant now) {
  if (survey_.is_suspect.exchange(false)) comparing_.hurry();
  if (now < next_ping_ && !comparing_.is_due(now)) return;
  next_ping_ = now + 5s;
  Connection& sql = setup_.claim->connection();
  sql.query("DO 1");
  if (is_idle_ && !trail_.passed().contains(purged_transactions(sql)))
    throw RetryError{"the source has purged transactions that it did not send"};
  if (!comparing_.is_due(now)) return;
  const bool has_changed = survey_.has_changed(sql);
  comparing_.ran(now, Clock::now());
  if (has_changed) stop_for("the tables have changed");
  if (survey_.server.unlogged_replication(sql)) stop_for("the source has become a replica");
}

void BinlogReader::stop_for(const std::string& reason) const {
  setup_.testimony->has_met_news = setup_.testimony->is_fresh = true;
  throw TablesOutdated{reason};
}

void BinlogReader::take_group(Group& group, Batcher& out, Instant now) {
  is_newer_than_survey_ = !survey_.recorded.known.contains(group.gtid);
  if (!group.effects.empty()) take_effects(group);
  if (setup_.claim) note_writer(group.gtid);
  if (group.outcome == Outcome::Prepared) trail_.begin_xa(group.xa_id);
  if (group.outcome > Outcome::Prepared) trail_.end_xa(group.xa_id);
  commit_ = trail_.pass(group.gtid);
  if (!latest_) latest_.emplace().server = survey_.server.identity();
  std::tie(latest_->gtid, latest_->time, latest_->file, latest_->position) =
      std::tie(group.gtid, group.time, group.file, group.position);
  const bool is_needed = commit_ >= std::max(start_.offset, setup_.request.from);
  if (is_needed && group.outcome == Outcome::CommitsPrepared) require_rows_of_xa(group.xa_id);
  if (group.outcome >= Outcome::Prepared) hold_or_resume_xa(group);
  if (is_needed &&
      (group.outcome == Outcome::Committed || group.outcome == Outcome::CommitsPrepared)) {
    begin(group, out, now);
  } else {
    out.keepalive(announced_ = commit_.next());
  }
}

void BinlogReader::take_effects(const Group& group) {
  tables_.forget_maps();
  for (const Effect& effect :
       is_newer_than_survey_ ? std::span{group.effects} : std::span<const Effect>{}) {
    bystanders_.forget(effect);
    if (bystanders_.pass_over(effect) ||
        !survey_.selection.is_affected_by(effect, survey_.recorded.ledger, survey_.catalog))
      continue;
    const bool is_write = std::holds_alternative<UnknownWrite>(effect);
    const std::string what =
        fmt::format("transaction {} {}", group.gtid.text(),
                    is_write ? "is logged as a statement, and not as rows" : "has DDL");
    if (setup_.purpose != Purpose::Tail) stop_for(what);
    if (is_write) log::warning("{}, so its changes are not shown", what);
    tables_.enter(effect, trail_.passed().boundary());
  }
}

void BinlogReader::require_rows_of_xa(const std::string& id) {
  const auto prepared = prepared_.find(id);
  // A bystander may have had a trigger when it was prepared.
  const auto is_unknown = [](const Effect& effect) {
    return std::holds_alternative<UnknownWrite>(effect);
  };
  if (prepared != prepared_.end() && std::ranges::none_of(prepared->second.effects, is_unknown))
    return;
  std::vector<TableId> all(survey_.tables.size());
  std::iota(all.begin(), all.end(), 0);
  suspect(
      all,
      prepared == prepared_.end()
          ? "may have been changed by an XA transaction that was prepared before the stream began"
          : "may have been changed by an XA transaction that the binlog has as text");
}

// An XA transaction's rows are logged when it is prepared, and count from its commit.
void BinlogReader::hold_or_resume_xa(Group& group) {
  if (group.outcome == Outcome::Prepared) {
    std::swap(prepared_[group.xa_id].rows, group.rows);
    prepared_[group.xa_id].effects = group.effects;
  } else if (auto held = prepared_.extract(group.xa_id)) {
    std::swap(held.mapped().rows, group.rows);
  }
}

void BinlogReader::note_writer(const Gtid& gtid) {
  if (gtid.series == last_noted_.series && gtid.server == last_noted_.server) return;
  last_noted_ = gtid;
  if (writers_.insert(gtid.writer()).second) save_writers(writers_, setup_.request.notes);
}

void BinlogReader::begin(Group& group, Batcher& out, Instant now) {
  out.begin({.commit_lsn = commit_,
             .xid = static_cast<Xid>(commit_.offset()),
             .time = group.time,
             .gtid = group.gtid.text(),
             .log_file = group.file,
             .server = group.server,
             .thread = group.thread});
  open_ = &group;
  changes_ = 0;
  for (const Effect& effect : group.effects) {
    const auto* const truncation = std::get_if<Truncation>(&effect);
    const auto table =
        truncation != nullptr ? tables_.find(truncation->table, commit_) : std::nullopt;
    if (!table) continue;
    const auto shape =
        tables_.as_named_then(survey_.tables[*table].shape, truncation->table, commit_);
    out.add({.op = Op::Truncate,
             .table = shape.get(),
             .seq = ++changes_,
             .wal_record = place_in_binlog(group.position, 0)},
            now);
  }
}

void BinlogReader::deliver_next(Batcher& out, Instant now) {
  const auto bytes = open_->rows.next();
  if (!bytes) {
    open_ = nullptr;
    out.commit(announced_ = commit_.next());
  } else if (const BinlogEvent event{*bytes}; event.type == EventType::TableMap) {
    tables_.take_map(event, commit_);
  } else {
    deliver_rows(event, out, now);
  }
}

void BinlogReader::deliver_rows(const BinlogEvent& event, Batcher& out, Instant now) {
  const MappedTables::Mapped& table = tables_.mapped(RowsEvent::table_id(event));
  const Op op = RowsEvent::op_of(event);
  if (table.stranger != 0 && setup_.claim) report_stranger(table);
  if (!table.shape && (table.watches.empty() || op == Op::Insert)) return;
  const bool is_followed = table.shape && !survey_.tables[table.shape->id].gone_at;
  if (is_followed && !table.is_as_surveyed && is_newer_than_survey_ &&
      setup_.purpose != Purpose::Tail)
    stop_for(fmt::format("table {} has changed", table.map.name.text()));
  if (!rows_.open(event, table.map)) {
    look_for_cascades(table, nullptr, op);
    if (table.shape)
      suspect({table.shape->id},
              "had a change that the binlog has only a part of (see binlog_row_image and "
              "binlog_row_metadata)");
    return;
  }
  for (std::uint32_t row = 0; rows_.has_more(); ++row) {
    Event change = rows_.next();
    if (!table.watches.empty()) look_for_cascades(table, &change, op);
    if (!table.shape) continue;
    for (Row* const image : {&change.old_row, &change.new_row})
      *image = image->first(std::min(image->size(), table.shape->columns.size()));
    change.table = table.shape.get();
    change.seq = ++changes_;
    change.wal_record = place_in_binlog(event.end == 0 ? open_->position : event.position(), row);
    out.add(change, now);
  }
}

// Throws TablesOutdated so that the next survey picks the table up, unless one has already declined
// it.
void BinlogReader::report_stranger(const MappedTables::Mapped& table) const {
  if (!setup_.testimony->logged_names.contains(table.map.name)) return;
  Testimony::Stranger& stranger = setup_.testimony->strangers[table.map.name];
  if (stranger.relation == table.stranger || commit_ <= stranger.commit) return;
  stranger = {.commit = commit_, .relation = table.stranger, .key = table.map.key};
  for (const LoggedColumn& column : table.map.columns) stranger.columns.push_back(column.name);
  stop_for(fmt::format("table {} has come and gone", table.map.name.text()));
}

void BinlogReader::look_for_cascades(const MappedTables::Mapped& table, const Event* change,
                                     Op op) {
  std::vector<TableId> children;
  for (const MySqlSurvey::Watch* const watch : table.watches) {
    if (sets_off(watch->cascade, table, change, op)) children.push_back(watch->child);
  }
  if (!children.empty())
    suspect(children, fmt::format("may have been changed by a foreign key, after a change to {}",
                                  table.map.name.text()));
}

// The transaction is not finished before a survey has had those tables mended.
void BinlogReader::suspect(const std::vector<TableId>& tables, const std::string& reason) {
  std::optional<TableName> first;
  for (const TableId id : tables) {
    const SurveyedTable& table = survey_.tables[id];
    if (table.is_document() || table.gone_at ||
        commit_ < survey_.recorded.ledger.tables.at(table.shape->relation).mended_at)
      continue;
    setup_.testimony->suspicions[table.shape->relation] = {commit_, {reason, Removal::Everywhere}};
    first = first.value_or(table.shape->name);
  }
  if (first && setup_.purpose != Purpose::Tail) stop_for(first->text() + ' ' + reason);
  if (first) log::warn_once(first->text() + ' ' + reason);
}

// While it reads again what the journal has, the offset may lie ahead of it.
Checkpoint BinlogReader::checkpoint_at(Lsn offset) {
  offset = std::min(offset, announced_);
  return offset <= start_.offset ? start_ : start_ = trail_.bookmark_at(offset).checkpoint();
}

void BinlogReader::release(const Checkpoint& checkpoint, Instant now) {
  released_ = std::max(released_, checkpoint.offset);
  if (writers_.size() < 2 || now < next_pruning_ || announced_ < survey_.end) return;
  next_pruning_ = now + 1s;
  std::set<std::string> needed = trail_.writers();
  if (!last_noted_.series.empty()) needed.insert(last_noted_.writer());
  if (needed != writers_) save_writers(writers_ = std::move(needed), setup_.request.notes);
}

}  // namespace tidemark::mysql
