#include "sinks/postgres/ownership.h"

#include "os/log.h"

namespace tidemark::replica {
namespace {

// The list is stored again with each commit, so a table that is ours alone does not keep a long
// one.
constexpr std::size_t kMostXidsUnlessShared = 1000;

}  // namespace

Ownership::Ownership(postgres::Connection& sql, const ReplicaSettings& settings,
                     const SinkContext& context, const TargetTables& tables, Progress& progress)
    : sql_{sql},
      progress_table_{settings.progress_table},
      writer_{progress.writer()},
      sharing_{settings, context},
      tables_{tables},
      progress_{progress},
      writers_{sql, progress_table_, writer_} {
  const auto earlier = context.earlier_incarnations.find(settings.sink_name);
  const bool has_lost_claims = earlier != context.earlier_incarnations.end() &&
                               earlier->second != progress.status().incarnation;
  for (const auto& [id, table] : tables.all()) {
    if (!table.target) continue;
    Claim& claim = found_[id] = table.former_claim.empty()
                                    ? writers_.claim_on(sql, *table.target)
                                    : progress.claims().at(table.former_claim);
    // The state says that we wrote the table, so the rows that it holds may be ours.
    if (has_lost_claims && claim.held_rows && !context.new_tables.contains(id)) claim.load.reset();
  }
}

SinkStatus Ownership::status() const {
  SinkStatus status = progress_.status();
  for (const auto& [id, table] : tables_.all()) {
    TableStatus& held = status.tables[id] = progress_.status_of(
        table.former_claim.empty() ? table.name.text() : table.former_claim, table.oid());
    held.variant = table.name.text();
    held.former_variant = table.former_claim;
    held.outdated_by = table.outdated_by;
    held.needs_order = table.target && table.target->needs_order(*table.at_start);
  }
  for (const auto& [id, claim] : found_) {
    const Target& target = tables_.target(id);
    if (sharing_.reason(writers_, target, claim)) {
      status.tables[id].has_other_writers = true;
      const bool can_tell_ours = claim.load && !claim.load->xids.empty();
      status.tables[id].shared = !can_tell_ours && target.has_rows(sql_);
    } else if (writers_.remembers(target)) {
      // What a dropped pipeline left is out of date, and must be replaced.
      status.contents = SinkStatus::Contents::NotEmpty;
    }
  }
  return status;
}

void Ownership::require_replaceable(TableId table) const {
  if (!found_.contains(table)) return;
  const Claim& claim = found_.at(table);
  const Target& target = tables_.target(table);
  const Table& shape = *tables_.all().at(table).at_start;
  if (const auto why = sharing_.reason(writers_, target, claim)) {
    if (!target.has_rows(sql_) || (claim.load && claim.load->rows == 0)) return;
    if (!claim.load) throw shared_destination(shape.name, "table " + target.name.text(), *why);
  }
  tables_.require_no_cascade(table, true);
}

void Ownership::claim_table(TableId table) {
  const TargetEntry& entry = tables_.all().at(table);
  const bool is_first = claimed_.insert(table).second;
  Claim claim = writers_.claim_on_empty(entry.oid());
  if (!is_first) claim = progress_.claim_on(entry.name);
  if (const auto found = found_.extract(table)) claim = found.mapped();
  claim.layout = entry.layout;
  const bool is_new = is_first && entry.former_claim.empty() &&
                      progress_.status_of(entry.name.text(), entry.oid()).lost;
  // Another table may have taken that name already.
  if (is_first && !entry.former_claim.empty() &&
      progress_.claims().at(entry.former_claim).oid == entry.oid())
    progress_.give_up(entry.former_claim);
  progress_.claim(entry.name, claim);
  if (claim.load) only_loaded_.insert(table);
  if (const auto why = is_new ? reason(writers_, table, true) : std::nullopt)
    log::info("{} is shared, so rows that the source lacks will stay there: {}", entry.name.text(),
              *why);
}

void Ownership::enter_register() { progress_.enter_register(sql_); }

std::optional<std::string> Ownership::reason(const Writers& writers, TableId table,
                                             bool is_for_reload) const {
  const Target& target = tables_.target(table);
  const Claim& claim = progress_.claim_on(target.name);
  return is_for_reload ? sharing_.reason(writers, target, claim)
                       : sharing_.reason_against_truncate(writers, target, claim);
}

bool Ownership::may_empty(const Event& truncate) {
  const TableId id = truncate.table->id;
  const bool is_for_reload = truncate.transaction->was_read();
  if (reason(writers_, id, is_for_reload)) return false;
  tables_.require_no_cascade(id, is_for_reload);
  emptied_[id] = is_for_reload;
  const Target& target = tables_.target(id);
  if (const Claim& claim = progress_.claim_on(target.name);
      is_for_reload || claim.held_rows || claim.load) {
    Claim fresh = writers_.claim_on_empty(target.oid);
    fresh.mark = claim.mark;
    fresh.layout = claim.layout;
    progress_.claim(target.name, fresh);
    only_loaded_.insert(id);
  }
  return true;
}

void Ownership::remove_only_ours(const Event& truncate) {
  const TableId id = truncate.table->id;
  const bool is_for_reload = truncate.transaction->was_read();
  const Target& target = tables_.target(id);
  const std::optional<Claim::Load>& load = progress_.claim_on(target.name).load;
  bool is_done = !target.has_rows(sql_) || (is_for_reload && load && load->rows == 0);
  if (!is_done && is_for_reload && load) {
    tables_.require_no_cascade(id, is_for_reload);
    const postgres::Result removed =
        sql_.query(fmt::format("DELETE FROM {} WHERE xmin = ANY ($1::xid[])", target.only()),
                   {postgres::array_literal(load->xids)}, postgres::kNoTimeout);
    is_done = removed.rows_changed() == load->rows;
  }
  if (!is_done) {
    throw shared_destination(truncate.table->name, "table " + target.name.text(),
                             reason(writers_, id, is_for_reload).value_or(""));
  }
  progress_.amend(target.name).load = Claim::Load{};
  only_loaded_.insert(id);
}

void Ownership::confirm_emptied() {
  const Writers now{sql_, progress_table_, writer_};
  for (const auto& [id, is_for_reload] : std::exchange(emptied_, {})) {
    if (const auto why = reason(now, id, is_for_reload))
      throw RetryError{
          fmt::format("{} has become shared: {}", tables_.target(id).name.text(), *why)};
  }
}

bool Ownership::follows_load(const Event& row) {
  const TableId id = row.table->id;
  if (!only_loaded_.contains(id)) return false;
  if (row.transaction->is_snapshot() &&
      (row.table->key.empty() || tables_.target(id).needs_order(*row.table))) {
    return true;
  }
  stop_following(id);
  return false;
}

void Ownership::stop_following(TableId table) {
  only_loaded_.erase(table);
  progress_.amend(tables_.target(table).name).load.reset();
}

void Ownership::note_loaded(TableId table, const Claim::Load& more) {
  std::optional<Claim::Load>& load = progress_.amend(tables_.target(table).name).load;
  if (!load) return;
  load->xids.insert(load->xids.end(), more.xids.begin(), more.xids.end());
  load->rows += more.rows;
  if (load->xids.size() > kMostXidsUnlessShared && !reason(writers_, table, true))
    stop_following(table);
}

}  // namespace tidemark::replica
