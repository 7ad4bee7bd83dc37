#include "sinks/postgres/postgres_sink.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "core/name_settings.h"
#include "postgres/server.h"
#include "sinks/postgres/applier.h"
#include "sinks/postgres/progress.h"
#include "sinks/postgres/replica_copy.h"
#include "sinks/postgres/session_setup.h"
#include "sinks/postgres/target_tables.h"

namespace tidemark {
namespace {

using namespace replica;

struct ReplicaSettings {
  postgres::Endpoint endpoint;
  std::string sink_name;
  TargetOptions targets;
  bool fire_triggers = false;
  std::optional<bool> two_way;
  TableName progress_table{"tidemark", "progress"};
};

ReplicaSettings read_replica_settings(const Setting& url, const Setting& section) {
  if (const auto problem = postgres::connection_string_problem(url.string())) {
    url.reject(*problem,
               "write postgres://user:password@host:5432/database, percent-encoding the password");
  }
  ReplicaSettings settings{{url.string(), PasswordCommand{section}}, section.key()};
  section.read_text("schema", settings.targets.schema);
  section.read_flag("create_tables", settings.targets.create_tables);
  section.read_flag("add_columns", settings.targets.add_columns);
  section.read_flag("fire_triggers", settings.fire_triggers);
  if (const auto* s = section.find("two_way")) settings.two_way = s->boolean();
  if (const auto* s = section.find("progress_table"))
    settings.progress_table = read_table_name(s->string(), *s);
  return settings;
}

// One connection to the destination.
class Replica {
 public:
  Replica(const ReplicaSettings& settings, const SinkContext& context)
      : sql_{settings.endpoint, postgres::Connection::Mode::Sql, context.stop},
        is_written_by_others_{settings.two_way.value_or(false)} {
    prepare_session(sql_, settings.fire_triggers);
    const DatabaseId here = postgres::database_id(sql_);
    tables_ =
        std::make_unique<TargetTables>(sql_, settings.targets, context, here == context.source);
    const std::string writer =
        fmt::format("{} {} {}", context.source.name(), context.pipeline, settings.sink_name);
    progress_ = std::make_unique<Progress>(sql_, settings.progress_table, writer);
    set_origin(sql_, context.source, writer, settings.two_way.value_or(true));
    // A copy of the source's files has its name too, and then an origin does not tell them apart.
    if (settings.two_way.value_or(here.name() != context.source.name()))
      own_origin_ = origin_prefix(here);
  }

  [[nodiscard]] SinkStatus status() const {
    SinkStatus status = progress_->status();
    for (const auto& [id, table] : tables_->all()) {
      TableStatus& held = status.tables[id] = progress_->status_of(table.name, table.oid());
      held.needs_order = table.target && table.target->needs_order(*table.at_start);
    }
    return status;
  }

  void start(const SinkSession& session) {
    session_ = session;
    sql_.stop_on(session.stop);
    applier_ = std::make_unique<Applier>(sql_, queue_, session);
    begin();
    queue_.drain();
    tables_->create_missing();
    for (const auto& [id, table] : tables_->all()) progress_->claim(table.name, table.oid());
    progress_->enter(session.epoch);
    commit();
  }

  // Commits at the last source commit, and leaves the transaction after it open.
  void write(const Delivery& delivery) {
    const std::span<const Event> events = delivery.events;
    const auto whole_end =
        std::ranges::find(std::views::reverse(events), Op::Commit, &Event::op).base();
    if (whole_end != events.begin()) {
      apply({events.begin(), whole_end});
      commit();
      session_.receipts->durable_through(last_batch_);
    }
    apply({whole_end, events.end()});
    last_batch_ = delivery.id;
    if (inside_source_transaction_) return;
    commit();
    session_.receipts->durable_through(delivery.id);
  }

  void check_now_and_then() {
    if (in_transaction_ || Clock::now() < next_check_) return;
    progress_->check(sql_);
    tables_->check();
    next_check_ = Clock::now() + std::chrono::seconds{2};
  }

 private:
  void apply(std::span<const Event> events) {
    if (events.empty()) return;
    begin();
    std::vector<Applier::Change> changes;
    for (const Event& event : events) {
      if (const auto position = event.position()) {
        progress_->reached(*position);
        inside_source_transaction_ = event.op != Op::Commit;
      }
      if (event.table == nullptr || came_from_here(*event.transaction)) continue;
      if (event.op == Op::Loaded) {
        progress_->loaded(tables_->all().at(event.table->id).name, event.mark());
        continue;
      }
      if (event.op == Op::Truncate && event.transaction->is_load && is_written_by_others_) {
        throw StopError{
            fmt::format(
                "loading {} again would empty it, and under two_way it holds rows of its own",
                event.table->name.text()),
            "make the two sides equal, then run `tidemark drop` and start with snapshot = "
            "\"never\""};
      }
      // A backfill takes a row that the source lacks for stale, and here it may be new.
      if (event.op == Op::Delete && event.transaction->is_load && is_written_by_others_) continue;
      const Statements* table = tables_->prepared(*event.table);
      if (table == nullptr) {
        applier_->apply(std::exchange(changes, {}));
        queue_.drain();
        table = &tables_->prepare(*event.table);
      }
      changes.push_back({&event, table});
    }
    applier_->apply(changes);
  }

  [[nodiscard]] bool came_from_here(const Transaction& transaction) const {
    return !own_origin_.empty() && transaction.origin.starts_with(own_origin_);
  }

  void begin() {
    if (std::exchange(in_transaction_, true)) return;
    queue_.add("BEGIN");
    queue_.add("SET CONSTRAINTS ALL DEFERRED");
  }

  void commit() {
    if (!std::exchange(in_transaction_, false)) return;
    session_.rejects->sync();
    progress_->save(queue_);
    queue_.add("COMMIT");
    queue_.drain();
    if (queue_.take_miss()) throw RetryError{"our row of the progress table is gone"};
  }

  postgres::Connection sql_;
  bool is_written_by_others_;
  postgres::StatementQueue queue_{sql_};
  std::unique_ptr<TargetTables> tables_;
  std::unique_ptr<Progress> progress_;
  std::unique_ptr<Applier> applier_;
  // Empty unless changes that came from the destination are to be passed over.
  std::string own_origin_;
  SinkSession session_;
  bool in_transaction_ = false;
  bool inside_source_transaction_ = false;
  BatchId last_batch_ = 0;
  Instant next_check_;
};

class PostgresSink final : public Sink {
 public:
  PostgresSink(const Setting& url, const Setting& section)
      : settings_{read_replica_settings(url, section)} {}

  [[nodiscard]] std::string destination() const override {
    const std::string& schema = settings_.targets.schema;
    return postgres::address_of(settings_.endpoint.url) +
           (schema.empty() ? "" : fmt::format(" ({})", schema));
  }

  [[nodiscard]] SinkCapabilities capabilities() const override {
    return {.stores_position = true, .mirrors_tables = true, .records_loads = true};
  }

  SinkStatus open(const SinkContext& context) override {
    replica_ = std::make_unique<Replica>(settings_, context);
    return replica_->status();
  }

  void check(const SinkContext& context) override {
    postgres::Connection sql{settings_.endpoint, postgres::Connection::Mode::Sql, context.stop};
    prepare_session(sql, settings_.fire_triggers);

    const TargetTables tables{sql, settings_.targets, context,
                              postgres::database_id(sql) == context.source};
    for (const auto& [id, table] : tables.all())
      require_privileges(sql, table.name, "SELECT, INSERT, UPDATE, DELETE, TRUNCATE");
    require_privileges(sql, settings_.progress_table, "SELECT, INSERT, UPDATE, DELETE");
  }

  void start(const SinkSession& session) override { replica_->start(session); }

  void write(Delivery delivery) override {
    retrying_if_altered([&] { replica_->write(delivery); });
  }

  std::optional<Instant> advance() override {
    retrying_if_altered([&] { replica_->check_now_and_then(); });
    return std::nullopt;
  }

  void close() noexcept override { replica_.reset(); }

  [[nodiscard]] std::unique_ptr<TableCopy> read_back(const SinkContext& context,
                                                     const SinkTable& table) const override {
    return read_replica(settings_.endpoint, settings_.targets.name_of(table), table.shape,
                        context.stop);
  }

 private:
  // A table, column or schema has gone, or the server has become read-only. Opening again says what
  // that calls for.
  static void retrying_if_altered(const std::function<void()>& work) {
    try {
      work();
    } catch (const postgres::SqlError& error) {
      constexpr std::array kAltered{"42P01", "42703", "3F000", "25006"};
      if (std::ranges::count(kAltered, error.sqlstate()) == 0) throw;
      throw RetryError{error.message()};
    }
  }

  ReplicaSettings settings_;
  std::unique_ptr<Replica> replica_;
};

}  // namespace

std::unique_ptr<Sink> make_postgres_sink(const Setting& url, const Setting& section) {
  return std::make_unique<PostgresSink>(url, section);
}

}  // namespace tidemark
