#include "pipeline/check.h"

#include <fmt/core.h>

#include <thread>
#include <utility>

#include "os/file.h"
#include "os/local_socket.h"
#include "os/log.h"
#include "os/wait.h"
#include "pipeline/api_endpoints.h"
#include "pipeline/like_warnings.h"
#include "pipeline/open_sinks.h"
#include "pipeline/outbox/outbox_cleaner.h"
#include "pipeline/removal_check.h"
#include "pipeline/state/state_store.h"
#include "pipeline/table_facts.h"
#include "pipeline/table_list.h"
#include "postgres/advice.h"
#include "postgres/server.h"
#include "postgres/table_choice.h"

namespace tidemark {
namespace {

using namespace postgres;

constexpr Duration kLongestWaitForSink = std::chrono::minutes{5};

// What `step` throws, if anything.
std::optional<Problem> failure_of(const std::function<void()>& step) {
  try {
    step();
    return std::nullopt;
  } catch (const StopError& error) {
    return Problem{std::string{error.cause()}, std::string{error.fix()}};
  } catch (const PassingRefusal& refusal) {
    const StopError& error = refusal.as_mistake();
    return Problem{std::string{error.cause()}, std::string{error.fix()}};
  } catch (const RetryError& error) {
    return Problem{error.what(), "start that server, or correct its address in the config"};
  }
}

// A sink's own timeouts may be longer than `run` would wait.
void check_within(Duration limit, Sink& sink, SinkContext context) {
  std::stop_source impatience;
  const std::stop_token interrupted = std::exchange(context.stop, impatience.get_token());
  const std::stop_callback pass_on{interrupted, [&] { impatience.request_stop(); }};
  const std::jthread timer{[&](const std::stop_token& done) {
    if (sleep_unless_stopped(limit, done)) impatience.request_stop();
  }};
  try {
    sink.check(context);
  } catch (const Cancelled&) {
    if (interrupted.stop_requested()) throw;
    throw RetryError{"no answer in " + duration_text(limit)};
  }
}

class Checker {
 public:
  Checker(Config config, std::stop_token stop)
      : config_{std::move(config)}, source_{config_.source}, stop_{std::move(stop)} {}

  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;
  ~Checker() { log::divert_warn_once(nullptr); }

  Findings run() {
    log::divert_warn_once(std::bind_front(&Checker::hear_warning, this));
    check_files();
    if (config_.api.listen) check_api(*config_.api.listen);
    attempt([&] { check_source(); });
    name_the_pooler();
    if (config_.state_table)
      attempt([&] {
        Connection sql{config_.state_table->endpoint, Connection::Mode::Sql, stop_};
        StateTable::check(config_, sql);
      });
    for (const SinkConfig& sink : config_.sinks) check_sink(sink);
    if (findings_.problems.empty()) attempt([&] { check_plan(); });
    gather_warnings();
    return std::move(findings_);
  }

 private:
  void hear_warning(std::string_view cause, std::string_view fix, std::source_location kind) {
    heard_.push_back({std::string{cause},
                      std::string{fix.empty() ? "none, if that is what you want" : fix}, kind});
  }

  void gather_warnings() {
    std::erase_if(heard_, [this](const Problem& warning) {
      return std::ranges::count(findings_.problems, warning.cause, &Problem::cause) > 0;
    });
    add_all(heard_, findings_.warnings);
    if (!schema_) return;
    std::set<TableName> tables;
    for (const auto& [oid, table] : schema_->catalog.tables()) tables.insert(table.name);
    findings_.warnings = group_like_warnings(findings_.warnings, tables);
  }

  static void add_all(std::vector<Problem> more, std::vector<Problem>& to) {
    for (Problem& problem : more) {
      if (std::ranges::count(to, problem.cause, &Problem::cause) == 0)
        to.push_back(std::move(problem));
    }
  }

  bool attempt(const std::function<void()>& step) {
    const std::optional<Problem> problem = failure_of(step);
    if (problem) add_all({*problem}, findings_.problems);
    return !problem;
  }

  void check_files() {
    attempt([&] { require_writable_directory(config_.state_dir); });
    attempt([&] { require_writable_directory(source_.spill_dir); });
    for (const SinkConfig& sink : config_.sinks) {
      if (const auto& file = sink.dead_letter_file)
        attempt(
            [&] { require_writable_directory(std::filesystem::absolute(*file).parent_path()); });
    }
  }

  void check_api(net::ListenAddress address) {
    attempt([&] {
      if (!is_listening(socket_in(config_.state_dir))) net::listen_on(address);
    });
    if (config_.api.cert_file.empty()) return;
    attempt([&] {
      // Only the server can judge the pair.
      net::ListenAddress anywhere{"127.0.0.1"};
      const net::HttpServer trial{
          net::listen_on(anywhere), read_certificate(config_.api),
          [](const net::ServerRequest&) { return [] { return net::ServerReply{404}; }; }};
    });
  }

  // What the plan refuses, and then the sinks when they are told it.
  void check_plan() {
    if (!schema_ || !start_ || statuses_.size() < config_.sinks.size()) return;
    StartFacts& facts = *start_;
    Connection sql{source_.endpoint, Connection::Mode::Sql, stop_};
    // After the sinks' positions, which a running pipeline keeps moving.
    facts.wal_end = flushed_wal_end(sql);
    add_table_facts(sql, *schema_, facts);
    for (const SinkConfig& sink : config_.sinks)
      facts.sinks.emplace_back(facts_of(config_, *schema_, sink)).status = statuses_.at(sink.name);
    const StartPlan plan = plan_start(facts);
    const std::string role = quoted_role(sql);
    for (const TableId id : tables_to_read(facts, plan))
      add_all(load_obstacles(schema_->catalog, schema_->tables[id], role), findings_.problems);
    // A running pipeline's load has its slot already.
    if (!plan.drop_slot && !plan.loads.empty() && !is_listening(socket_in(config_.state_dir)))
      attempt([&] { require_free_slot(sql); });
    for (std::size_t index = 0; index < config_.sinks.size(); ++index) {
      const SinkConfig& sink = config_.sinks[index];
      attempt([&] {
        blaming_sink(sink.name,
                     [&] { check_removals(config_, *schema_, plan, index, full_context(sink)); });
      });
    }
  }

  // PgBouncer may refuse a connection before it can be asked anything. PostgreSQL never says this.
  void name_the_pooler() {
    for (Problem& problem : findings_.problems) {
      if (problem.cause.find("unsupported startup parameter") == std::string::npos) continue;
      problem.fix = pooler_risk().fix;
      add_all({pooler_risk()}, findings_.warnings);
    }
  }

  void check_source() {
    Connection sql{source_.endpoint, Connection::Mode::Sql, stop_};
    add_all(server_problems(sql, source_.failover), findings_.problems);
    attempt([&] { refuse_to_be_synchronous_standby(sql); });
    add_all(server_risks(sql, source_.slot), findings_.warnings);
    if (source_.failover && sql.server_version() >= 170000 && !standbys_get_wal_first(sql))
      add_all({unguarded_failover()}, findings_.warnings);
    std::optional<Connection> replication;
    attempt([&] { replication = open_replication(source_.endpoint, sql, stop_); });
    attempt([&] { check_slot(sql, replication ? &*replication : nullptr); });
    check_tables(sql);
  }

  void check_slot(Connection& sql, Connection* replication) {
    // Before the state, which a running pipeline keeps ahead of the slot.
    const std::optional<Slot> slot = find_slot(sql, source_.slot);
    const auto stored = StateStore::peek(config_, stop_);
    if (!slot) attempt([&] { require_free_slot(sql); });
    if (slot && slot->holder && !stored) {
      add_all(
          {{fmt::format("slot {} is in use by server process {}, and there is no state for it here",
                        source_.slot, *slot->holder),
            "give the running pipeline's --state-dir, or choose another name"}},
          findings_.problems);
    }
    if (stored) state_ = stored->state;
    is_slot_in_use_ = slot && slot->holder;
    if (replication == nullptr) return;
    const std::optional<Publication> publication = find_publication(sql, source_.publication);
    start_ = StartFacts{.state = state_,
                        .server = identify(*replication),
                        .timeline = read_timeline(*replication),
                        .wal_end = flushed_wal_end(sql),
                        .slot_name = source_.slot,
                        .slot = slot,
                        .publication = publication ? publication->oid : 0,
                        .publication_is_new = !publication,
                        .snapshot = source_.snapshot,
                        .on_gap = source_.on_gap,
                        .on_drift = source_.on_drift};
    if (stored && stored->slot_dropped) {
      start_->known_gap = "the slot was dropped to protect the source";
      start_->on_gap = OnGap::Reload;
      return;
    }
    const auto gap = find_gap(*start_);
    if (gap && source_.on_gap == OnGap::Stop) throw GapError{*gap};
    if (gap)
      add_all({{"gap in the change stream: " + *gap,
                "none is needed, but every table will be loaded again"}},
              findings_.warnings);
  }

  void check_tables(Connection& sql) {
    // A name that is wrong must not hide what is wrong with the other tables.
    const Catalog catalog{sql};
    const auto wrong = std::erase_if(source_.tables, [&](const TablePattern& pattern) {
      return !attempt([&] { choose_tables(catalog, {pattern}); });
    });
    if (wrong > 0 && source_.tables.empty()) return;
    has_all_tables_ = wrong == 0;
    const SourceSchema& schema =
        schema_.emplace(preview_schema(config_, stop_, [this](const std::function<void()>& step) {
          has_all_tables_ = attempt(step) && has_all_tables_;
        }));

    check_publication(sql, schema);
    const bool loads = source_.snapshot != SnapshotMode::Never;
    const std::string role = quoted_role(sql);
    for (const SourceTable& table : schema.tables)
      add_all(load_obstacles(schema.catalog, table, role),
              loads ? findings_.problems : findings_.warnings);
    add_all(toast_risks(sql, schema.tables), findings_.warnings);
    warn_of_omissions(schema.catalog, schema.publication, schema.tables);
    attempt([&] { OutboxCleaner::make_if_wanted(config_, schema, sql); });
  }

  void check_publication(Connection& sql, const SourceSchema& schema) {
    if (schema.is_published) return;
    const std::vector<Problem> obstacles = publishing_obstacles(sql, schema);
    add_all(obstacles, findings_.problems);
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

  [[nodiscard]] SinkContext full_context(const SinkConfig& sink) const {
    SinkContext context = context_for(config_, schema_.value(), sink, stop_, state_);
    context.may_be_running =
        is_slot_in_use_ || context.has_standbys || is_listening(socket_in(config_.state_dir));
    context.notes = StateStore::peek_notes(config_, sink.name, stop_);
    return context;
  }

  // A sink stops at its first complaint, so after one it is asked again, table by table.
  void check_sink(const SinkConfig& sink) {
    const auto complaint_of = [&](bool is_whole, const std::function<void()>& step) {
      std::optional<Problem> problem = failure_of([&] {
        try {
          blaming_sink(sink.name, step);
        } catch (const UsageError&) {
          // The sink's settings may name a table that was left out.
          if (is_whole) throw;
        }
      });
      if (problem) add_all({*problem}, findings_.problems);
      return problem ? problem->cause : "";
    };
    SinkContext context{.pipeline = config_.name,
                        .scratch_dir = source_.spill_dir,
                        .memory_budget = config_.memory_budget,
                        .stop = stop_};
    bool has_context = false;
    if (schema_) {
      const auto problem =
          failure_of([&] { blaming_sink(sink.name, [&] { context = full_context(sink); }); });
      if (problem && has_all_tables_) add_all({*problem}, findings_.problems);
      has_context = !problem;
    }
    const std::vector<SinkTable> tables = std::exchange(context.tables, {});
    const Duration limit = config_.retry.give_up_after.value_or(kLongestWaitForSink);
    bool has_answered = true;
    const std::string general = complaint_of(false, [&] {
      try {
        check_within(limit, *sink.sink, context);
      } catch (const RetryError&) {
        has_answered = false;
        throw;
      }
    });
    if (!has_answered || !has_context) return;
    context.tables = tables;
    const std::string first = complaint_of(
        has_all_tables_, [&] { statuses_.emplace(sink.name, sink.sink->check(context)); });
    if (first.empty() || first == general) return;
    for (const SinkTable& table : tables) {
      context.tables = {table};
      complaint_of(false, [&] { sink.sink->check(context); });
    }
  }

  Config config_;
  SourceConfig& source_;
  std::stop_token stop_;
  Findings findings_;
  // What `run` would log.
  std::vector<Problem> heard_;
  std::optional<State> state_;
  bool is_slot_in_use_ = false;
  std::optional<StartFacts> start_;
  // By sink name.
  std::map<std::string, SinkStatus> statuses_;
  std::optional<SourceSchema> schema_;
  bool has_all_tables_ = false;
};

}  // namespace

Findings check_pipeline(const Config& config, const std::stop_token& stop) {
  return Checker{config, stop}.run();
}

}  // namespace tidemark
