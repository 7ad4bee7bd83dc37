#include "sinks/postgres/postgres_sink.h"

#include <fmt/core.h>

#include "pgwire/server_facts.h"
#include "sinks/postgres/failures.h"
#include "sinks/postgres/origin.h"
#include "sinks/postgres/privileges.h"
#include "sinks/postgres/replica.h"
#include "sinks/postgres/replica_copy.h"
#include "sinks/postgres/schema/cutover.h"
#include "sinks/postgres/session_setup.h"
#include "sinks/postgres/succession.h"

namespace tidemark::replica {
namespace {

class PostgresSink final : public Sink {
 public:
  explicit PostgresSink(ReplicaSettings settings) : settings_{std::move(settings)} {}

  [[nodiscard]] std::string destination() const override {
    return postgres::address_of(settings_.endpoint.url) +
           (settings_.schema.empty() ? "" : fmt::format(" ({})", settings_.schema));
  }

  [[nodiscard]] SinkCapabilities capabilities() const override {
    return {.stores_position = true,
            .mirrors_tables = true,
            .records_loads = true,
            .follows_ddl = true,
            .copies_money = true};
  }

  SinkStatus open(const SinkContext& context) override {
    context_ = context;
    SinkStatus status;
    setting_up([&] {
      replica_ = std::make_unique<Replica>(settings_, context);
      status = replica_->status();
    });
    return status;
  }

  SinkStatus check(const SinkContext& context) override { return rehearse(context, {}); }

  void check_start(const SinkContext& context, const Epoch& /*epoch*/,
                   const std::set<TableId>& replaced) override {
    if (!replaced.empty()) rehearse(context, replaced);
  }

  void start(const SinkSession& session) override {
    context_.stop = session.stop;
    setting_up([&] { replica_->start(session); });
  }

  void write(Delivery delivery) override {
    sorting_failures([&] { replica_->write(delivery); });
  }

  std::optional<Instant> advance() override {
    std::optional<Instant> again;
    sorting_failures([&] { again = replica_->advance(); });
    return again;
  }

  bool settle() override {
    bool is_done = false;
    sorting_failures([&] { is_done = replica_->settle(); });
    return is_done;
  }

  void close() noexcept override { replica_.reset(); }

  [[nodiscard]] CutoverReport cut_over(const SinkContext& context,
                                       const std::vector<TablePattern>& excluded) const override {
    postgres::Connection sql = connect(context);
    prepare_session(sql, settings_.fire_triggers);
    TargetTables tables{sql, settings_, context, false};
    tables.inspect(context, settings_.writer(context));
    return replica::cut_over(sql, settings_, context, tables, excluded);
  }

  // The pipeline's sinks of earlier names go too.
  void drop(const SinkContext& context) override {
    postgres::Connection sql = connect(context);
    std::vector<std::string> writers = Progress::writers_like(
        sql, settings_.progress_table, ReplicaSettings::writer_prefix(context));
    for (const std::string& writer : writers) Progress::drop(sql, settings_.progress_table, writer);
    writers.push_back(settings_.writer(context));
    for (const std::string& writer : writers) Origin{sql, writer}.drop(context.stop);
  }

  [[nodiscard]] std::string reservations() const override {
    return "its replication origin and its row of " + settings_.progress_table.text();
  }

  [[nodiscard]] std::unique_ptr<TableCopy> read_back(const SinkContext& context,
                                                     const SinkTable& table) const override {
    return read_replica(settings_, context, table);
  }

 private:
  [[nodiscard]] postgres::Connection connect(const SinkContext& context) const {
    return postgres::Connection{settings_.endpoint, postgres::Connection::Mode::Sql, context.stop};
  }

  SinkStatus rehearse(const SinkContext& context, const std::set<TableId>& replaced) {
    postgres::Connection sql = connect(context);
    prepare_session(sql, settings_.fire_triggers);
    TargetTables tables{sql, settings_, context, postgres::database_id(sql) == context.source};
    const std::string writer =
        earlier_writer(sql, settings_, context, tables).value_or(settings_.writer(context));
    tables.inspect(context, writer);
    for (const auto& [id, table] : tables.all())
      require_privileges(sql, table.target ? table.target->name : table.name,
                         "SELECT, INSERT, UPDATE, DELETE, TRUNCATE");
    Progress progress = Progress::peek(sql, settings_.progress_table, writer);
    if (settings_.two_way.value_or(false)) Origin{sql, progress.writer()}.require_available();
    const Ownership ownership{sql, settings_, context, tables, progress};
    for (const TableId table : replaced) ownership.require_replaceable(table);
    return ownership.status();
  }

  // Two pipelines that make one table at the same moment collide in a unique index of the catalog.
  void setting_up(const std::function<void()>& work) {
    sorting_failures([&] {
      try {
        work();
      } catch (const postgres::SqlError& error) {
        if (error.sqlstate() == "23505") throw RetryError{error.message()};
        throw;
      }
    });
  }

  void sorting_failures(const std::function<void()>& work) {
    try {
      work();
    } catch (const postgres::SqlError& error) {
      if (error.sqlstate() == postgres::kInsufficientPrivilege) {
        // The server's error does not say what to grant.
        close();
        check(context_);
      }
      const Failure failure = sort_failure(error);
      if (failure == Failure::Passing || (failure == Failure::Outdated && !has_come_back(error)))
        throw RetryError{error.message()};
      throw explain_failure(error);
    }
  }

  bool has_come_back(const postgres::SqlError& error) {
    const Instant before = std::exchange(retried_at_, Clock::now());
    return std::exchange(retried_, error.message()) == error.message() &&
           retried_at_ - before < std::chrono::minutes{10};
  }

  ReplicaSettings settings_;
  SinkContext context_;
  std::unique_ptr<Replica> replica_;
  // The last error that was put down to an outdated catalog.
  std::string retried_;
  Instant retried_at_;
};

}  // namespace
}  // namespace tidemark::replica

namespace tidemark {

std::unique_ptr<Sink> make_postgres_sink(const Setting& url, const Setting& section) {
  return std::make_unique<replica::PostgresSink>(replica::ReplicaSettings::read(url, section));
}

}  // namespace tidemark
