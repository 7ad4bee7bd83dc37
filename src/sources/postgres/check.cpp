#include <fmt/core.h>

#include "sources/postgres/advice.h"
#include "sources/postgres/catalog/gone_tables.h"
#include "sources/postgres/catalog/table_choice.h"
#include "sources/postgres/commands.h"
#include "sources/postgres/restores.h"
#include "sources/postgres/upgrades.h"

namespace tidemark::postgres {
namespace {

class SourceChecker {
 public:
  SourceChecker(const Config& config, const SourceMemory& memory, std::stop_token stop)
      : config_{std::make_shared<Config>(config)},
        source_{config_->source},
        memory_{memory},
        stop_{std::move(stop)} {}

  Source::Findings run() {
    attempt([&] { check_server(); });
    name_the_pooler();
    return std::move(findings_);
  }

 private:
  bool attempt(const std::function<void()>& step) {
    const std::optional<Problem> problem = problem_in(step);
    if (problem) add_new({*problem}, findings_.problems);
    return !problem;
  }

  // PgBouncer may refuse a connection before it can be asked anything. PostgreSQL never says this.
  void name_the_pooler() {
    for (Problem& problem : findings_.problems) {
      if (problem.cause.find("unsupported startup parameter") == std::string::npos) continue;
      problem.fix = pooler_risk().fix;
      add_new({pooler_risk()}, findings_.warnings);
    }
  }

  void check_server() {
    Connection sql{source_.endpoint, Connection::Mode::Sql, stop_};
    add_new(server_problems(sql, source_.failover), findings_.problems);
    attempt([&] { refuse_to_be_synchronous_standby(sql); });
    add_new(server_risks(sql, source_.slot), findings_.warnings);
    if (source_.failover && sql.server_version() >= 170000 && !standbys_get_wal_first(sql))
      add_new({unguarded_failover()}, findings_.warnings);
    std::optional<Connection> replication;
    attempt([&] { replication = open_replication(source_.endpoint, sql, stop_); });
    attempt([&] { check_slot(sql, replication ? &*replication : nullptr); });
    check_tables(sql);
  }

  void check_slot(Connection& sql, Connection* replication) {
    std::optional<Slot> slot = find_settled_slot(sql, source_.slot, stop_);
    if (!slot) attempt([&] { require_free_slot(sql); });
    if (slot && slot->holder && memory_.record.empty()) {
      add_new(
          {{fmt::format(
                "slot {} is in use by server process {}, and this command has no state for it",
                source_.slot, *slot->holder),
            "choose another --name for a second pipeline. To check the running one, give `check` "
            "its --state-dir; to take the slot over from another program, stop that first"}},
          findings_.problems);
    }
    findings_.is_being_read = slot && slot->holder;
    findings_.snapshot_obstacle = problem_in([&] { require_free_slot(sql); });
    if (replication == nullptr) return;
    // A running pipeline has moved it since the state was read.
    if (slot && slot->holder && memory_.released)
      slot->confirmed = std::min(slot->confirmed, memory_.released->offset);
    const std::optional<Publication> publication = find_publication(sql, source_.publication);
    stream_ = {.server = identify(*replication),
               .timeline = read_timeline(*replication),
               .wal_end = flushed_wal_end(sql),
               .slot_name = source_.slot,
               .slot = slot,
               .publication = publication ? publication->oid : 0,
               .publication_is_new = !publication,
               .upgraded_from = upgraded_from(sql),
               .started_at = database_id(sql).started_at};
    if (const auto upgrade = unconfirmed_upgrade(sql, *stream_, memory_);
        upgrade && source_.on_gap == OnGap::Stop) {
      add_new({*upgrade}, findings_.problems);
      stream_.reset();
      return;
    }
    findings_.gap = find_gap(*stream_, memory_, StreamRecord::of(memory_));
    if (!findings_.gap) findings_.gap = find_restore(source_, *stream_, memory_, stop_).proof;
  }

  void check_tables(Connection& sql) {
    // A name that is wrong must not hide what is wrong with the other tables.
    const Catalog catalog{sql};
    for (const auto& [oid, table] : catalog.tables()) findings_.table_names.insert(table.name);
    const std::vector<Table> dropped = dropped_tables(sql, memory_, catalog);
    const auto wrong = std::erase_if(source_.tables, [&](const TablePattern& pattern) {
      return !attempt([&] { choose_tables(catalog, {pattern}, dropped); });
    });
    if (wrong > 0 && source_.tables.empty()) return;
    bool& has_all = findings_.has_all_tables = wrong == 0;
    const auto survey = preview(config_, memory_, stop_, [&](const std::function<void()>& step) {
      has_all = attempt(step) && has_all;
    });
    if (stream_) survey->add_stream(*stream_, memory_, findings_.gap);
    findings_.survey = survey;

    const SourceSchema& schema = survey->schema();
    check_publication(sql, schema);
    add_new(toast_risks(sql, schema.tables), findings_.warnings);
    warn_of_omissions(schema.catalog, schema.publication, schema.tables);
  }

  void check_publication(Connection& sql, const SourceSchema& schema) {
    if (schema.is_published) return;
    const std::vector<Problem> obstacles = publishing_obstacles(sql, schema);
    add_new(obstacles, findings_.problems);
    if (!obstacles.empty() || source_.filters.empty()) return;
    // Only the server can judge a row filter. Nobody ever sees this transaction's work.
    attempt([&] {
      Connection trial{source_.endpoint, Connection::Mode::Sql, stop_};
      trial.give_way_on_locks();
      trial.until_locks_are_free([&] {
        trial.query("BEGIN");
        publish(trial, schema.catalog, schema.existing, schema.request);
      });
    });
  }

  std::shared_ptr<Config> config_;
  SourceConfig& source_;
  const SourceMemory& memory_;
  std::stop_token stop_;
  Source::Findings findings_;
  std::optional<StreamFacts> stream_;
};

}  // namespace

Source::Findings check(const Config& config, const SourceMemory& memory,
                       const std::stop_token& stop) {
  return SourceChecker{config, memory, stop}.run();
}

}  // namespace tidemark::postgres
