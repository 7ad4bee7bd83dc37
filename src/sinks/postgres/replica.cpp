#include "sinks/postgres/replica.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "pgwire/server_facts.h"
#include "sinks/postgres/origin.h"
#include "sinks/postgres/session_setup.h"
#include "sinks/postgres/succession.h"

namespace tidemark::replica {
namespace {

constexpr Duration kLongestPostponement = std::chrono::seconds{1};
constexpr std::chrono::seconds kLongestLockWait{5};

}  // namespace

Replica::Replica(const ReplicaSettings& settings, const SinkContext& context)
    : sql_{settings.endpoint, postgres::Connection::Mode::Sql, context.stop} {
  prepare_session(sql_, settings.fire_triggers);
  const DatabaseId here = postgres::database_id(sql_);
  tables_ = std::make_unique<TargetTables>(sql_, settings, context, here == context.source);
  const std::string writer = settings.writer(context);
  const auto earlier = earlier_writer(sql_, settings, context, *tables_);
  tables_->inspect(context, earlier.value_or(writer));
  if (earlier) take_over_row(sql_, settings, context, *earlier);
  progress_ = std::make_unique<Progress>(sql_, settings.progress_table, writer);
  const auto layout_of = [](const auto& claim) {
    return std::tie(claim.first, claim.second.layout);
  };
  if (!std::ranges::equal(progress_->claims(), tables_->inspected_claims(), {}, layout_of,
                          layout_of))
    throw RetryError{"an earlier connection of this sink has just altered its tables"};
  ownership_ = std::make_unique<Ownership>(sql_, settings, context, *tables_, *progress_);
  Origin{sql_, writer}.take_up(settings.two_way);
  tables_->save_notes();
  // A copy of the source's files has its name too, and then an origin does not tell them apart.
  if (settings.two_way.value_or(here.name() != context.source.name()))
    own_origin_ = origin_prefix(here);
}

SinkStatus Replica::status() const { return ownership_->status(); }

void Replica::start(const SinkSession& session) {
  session_ = session;
  sql_.stop_on(session.stop);
  applier_ = std::make_unique<Applier>(sql_, queue_, *tables_, session);
  progress_->enter(session.epoch);
  begin_ddl();
  tables_->start(session.rereads, schema_steps());
  ownership_->enter_register();
  commit();
}

// The destination's readers queue behind a statement that waits for its lock. One that outlasts
// that wait is at work, as on a large index, and must not be taken for a stall.
void Replica::begin_ddl() {
  begin();
  sql_.report_waits_to([this](Duration waited) {
    if (waited > kLongestLockWait + std::chrono::seconds{1}) session_.receipts->still_working();
  });
  queue_.add(fmt::format("SET LOCAL lock_timeout = '{}s'", kLongestLockWait.count()));
  queue_.add("SET LOCAL enable_seqscan = on");
  queue_.drain();
}

SchemaFollower::Steps Replica::schema_steps() {
  return {.record = [this](TableId table) { ownership_->claim_table(table); },
          .commit =
              [this] {
                commit();
                session_.receipts->still_working();
                begin_ddl();
              }};
}

void Replica::give_postponed_keys() {
  if (!tables_->schema().has_postponed_keys()) return;
  commit();
  begin_ddl();
  tables_->schema().give_postponed_keys(schema_steps());
  commit();
}

bool Replica::settle() {
  if (!tables_->schema().is_due_to_settle()) return true;
  if (in_transaction_ || !tables_->schema().look_at_source()) return false;
  give_postponed_keys();
  begin_ddl();
  tables_->schema().settle(schema_steps());
  commit();
  return true;
}

void Replica::write(const Delivery& delivery) {
  const std::span<const Event> events = delivery.events;
  // The first delivery that is not a load's cannot be the middle of a source transaction.
  if (!events.empty() && !events.front().transaction->is_snapshot()) give_postponed_keys();
  const auto whole_end =
      std::ranges::find(std::views::reverse(events), Op::Commit, &Event::op).base();
  if (whole_end != events.begin()) {
    apply({events.begin(), whole_end});
    commit();
    session_.receipts->durable_through(last_batch_);
  }
  apply({whole_end, events.end()});
  last_batch_ = delivery.id;
  if (inside_source_transaction_) commit_due_.reset();
  if (inside_source_transaction_ || postpone_commit(events)) return;
  commit();
  session_.receipts->durable_through(delivery.id);
}

// A commit that ends a table's load rewrites the one value that holds all claims. So a load of many
// tables commits them in groups, or it would take quadratic time.
bool Replica::postpone_commit(std::span<const Event> events) {
  if (events.empty()) return commit_due_.has_value();
  const Event& last = events.back();
  if (!last.transaction->is_snapshot() || tables_->all().size() <= kMostTablesPerCommit) {
    return false;
  }
  loaded_tables_.insert(last.table->id);
  if (!commit_due_) commit_due_ = Clock::now() + kLongestPostponement;
  return loaded_tables_.size() < kMostTablesPerCommit;
}

std::optional<Instant> Replica::advance() {
  if (commit_due_ && Clock::now() >= *commit_due_) {
    commit();
    session_.receipts->durable_through(last_batch_);
  }
  if (!in_transaction_ && Clock::now() >= next_check_) {
    progress_->check(sql_);
    tables_->check();
    next_check_ = Clock::now() + std::chrono::seconds{2};
  }
  return commit_due_;
}

namespace {

// The truncates that `events` start with, unless they only go on with those in `changes`.
std::span<const Event> truncates_begun(std::span<const Event> events,
                                       const std::vector<Applier::Change>& changes) {
  if (!changes.empty() && changes.back().event->op == Op::Truncate) return {};
  return {events.begin(), std::ranges::find_if(
                              events, [](const Event& event) { return event.op != Op::Truncate; })};
}

}  // namespace

void Replica::apply(std::span<const Event> events) {
  if (events.empty()) return;
  begin();
  std::vector<Applier::Change> changes;
  // A load's batch is of one table.
  std::optional<TableId> followed;
  const auto apply_changes = [&] {
    Claim::Load written;
    applier_->apply(std::exchange(changes, {}), followed ? &written : nullptr);
    if (const auto table = std::exchange(followed, std::nullopt))
      ownership_->note_loaded(*table, written);
  };
  const auto prepare = [&](const Table& shape) {
    if (tables_->prepared(shape) != nullptr) return;
    apply_changes();
    queue_.drain();
    tables_->prepare(shape);
  };
  for (const Event& event : events) {
    if (const auto position = event.position()) {
      progress_->reached(*position);
      inside_source_transaction_ = event.op != Op::Commit;
    }
    if (event.table == nullptr || came_from_here(*event.transaction)) continue;
    if (event.op == Op::Loaded) {
      progress_->amend(tables_->target(event.table->id).name).mark = event.load_mark();
      continue;
    }
    // The tables of one TRUNCATE must stay in one statement, so they are all prepared first.
    const auto from_here = events.subspan(&event - events.data());
    for (const Event& next : truncates_begun(from_here, changes)) prepare(*next.table);
    prepare(*event.table);
    if (event.op != Op::Truncate) {
      if (ownership_->follows(event)) followed = event.table->id;
    } else if (!ownership_->may_empty(event)) {
      apply_changes();
      queue_.drain();
      ownership_->remove_only_ours(event);
      continue;
    }
    changes.push_back({&event, tables_->prepared(*event.table)});
  }
  apply_changes();
}

bool Replica::came_from_here(const Transaction& transaction) const {
  return !own_origin_.empty() && transaction.origin.starts_with(own_origin_);
}

void Replica::begin() {
  if (std::exchange(in_transaction_, true)) return;
  queue_.add("BEGIN");
  queue_.add("SET CONSTRAINTS ALL DEFERRED");
}

void Replica::commit() {
  sql_.report_waits_to({});
  commit_due_.reset();
  loaded_tables_.clear();
  if (!std::exchange(in_transaction_, false)) return;
  if (ownership_->has_emptied()) {
    queue_.drain();
    ownership_->confirm_emptied();
  }
  session_.rejects->sync();
  progress_->save(queue_);
  queue_.add("COMMIT");
  queue_.drain();
  if (queue_.take_miss()) throw RetryError{"our row of the progress table is gone"};
}

}  // namespace tidemark::replica
