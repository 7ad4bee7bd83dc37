#include "sinks/redis/redis_sink.h"

#include <fmt/core.h>

#include "sinks/records/record_settings.h"
#include "sinks/redis/refusals.h"
#include "sinks/redis/writer.h"

namespace tidemark {
namespace {

using namespace redis;

std::unique_ptr<Writer> make_writer(const Setting& section) {
  enum class Mode : std::uint8_t { Cache, Invalidate, Stream };
  Mode mode = Mode::Cache;
  section.read_choice("mode", mode, {"cache", "invalidate", "stream"});
  const auto refuse = [&](const auto& keys) {
    for (const std::string_view key : keys) {
      if (const Setting* const s = section.find(key))
        s->reject("has no use in this mode", "change mode, or remove it");
    }
  };
  if (mode != Mode::Cache) refuse(Words{"value", "ttl", "old_keys"});
  if (mode == Mode::Stream) {
    refuse(Words{"key", "keys"});
    return make_stream_writer(section);
  }
  refuse(kRecordKeys);
  refuse(Words{"max_length"});
  return make_cache_writer(section, mode == Mode::Invalidate);
}

class RedisSink final : public Sink {
 public:
  RedisSink(const Setting& url, const Setting& section)
      : name_{section.key()}, address_{read_address(url, section)}, writer_{make_writer(section)} {
    if (const auto* s = section.find("wait_replicas")) wait_replicas_ = s->count(0, 100);
  }

  [[nodiscard]] std::string destination() const override {
    return fmt::format("{} ({})", address_.text(), writer_->name());
  }

  [[nodiscard]] SinkCapabilities capabilities() const override {
    SinkCapabilities can = writer_->capabilities();
    can.stores_position = can.records_loads = true;
    return can;
  }

  SinkStatus open(const SinkContext& context) override { return connect(context, false); }

  SinkStatus check(const SinkContext& context) override {
    try {
      SinkStatus status = connect(context, true);
      close();
      return status;
    } catch (const StopError& error) {
      // `check` asks again with the tables, and only then can the fix list every key pattern.
      if (keeps_log() || !context.tables.empty() || !denies_key(error.cause())) throw;
      return {};
    }
  }

  void check_start(const SinkContext& context, const Epoch& /*epoch*/,
                   const std::set<TableId>& replaced) override {
    if (replaced.empty() || keeps_log()) return;
    connect(context, true);
    for (const TableId table : replaced) writer_->require_replaceable(*redis_, table);
    close();
  }

  void start(const SinkSession& session) override {
    rejects_ = session.rejects;
    redis_->start(session);
    writer_->start(session, *redis_);
  }

  void write(Delivery delivery) override {
    writer_->expect(delivery.events);
    if (!delivery.events.empty())
      redis_->set_loading(delivery.events.front().transaction->was_read());
    for (const Event& event : delivery.events) {
      if (redis_->is_full()) redis_->commit();
      if (event.op == Op::Loaded) {
        redis_->loaded(table_names_.at(event.table->id), event.load_mark());
        continue;
      }
      rejects_->guard(event, [&] { writer_->write(event); });
      if (const auto position = event.position()) redis_->reached(*position);
    }
    redis_->commit(delivery.id);
  }

  std::optional<Instant> advance() override {
    const std::optional<Instant> next_heartbeat = writer_->heartbeat();
    if (redis_->commands().count() > 0) redis_->commit();
    return earlier(redis_->poll(), next_heartbeat);
  }

  bool settle() override {
    writer_->settle();
    return true;
  }

  void close() noexcept override { redis_.reset(); }

  void drop(const SinkContext& context) override {
    if (!writer_->claims_keys()) return;
    Connection redis = Sentinels{address_with_rights(), context.stop}.connect_to_master();
    writer_->release(redis, context, progress_key(context));
  }

  [[nodiscard]] std::string reservations() const override {
    return writer_->claims_keys() ? "its claim on its keys" : "";
  }

  [[nodiscard]] std::unique_ptr<TableCopy> read_back(const SinkContext& context,
                                                     const SinkTable& table) const override {
    auto form = writer_->form_of(context, progress_key(context), table);
    if (!form) return nullptr;
    Address address = address_;
    address.login.commands = "+hello +select +scan +get +hget +hgetall";
    return read_cache(address, std::move(*form), context.stop);
  }

 private:
  SinkStatus connect(const SinkContext& context, bool is_trial) {
    const std::string key = progress_key(context);
    SinkStatus forms;
    writer_->open(context, key, forms);
    redis_ = std::make_unique<Transactions>(
        address_with_rights(),
        Transactions::Setup{key, wait_replicas_, keeps_log(), &history_, is_trial}, context.stop,
        [&](Connection& redis) { inspect(redis, key); });
    table_names_.clear();
    for (const SinkTable& table : context.tables)
      table_names_[table.shape->id] = table.shape->name.text();
    SinkStatus status = redis_->status(table_names_);
    for (const auto& [id, table] : forms.tables) status.tables[id].variant = table.variant;
    status.unheld = std::move(forms.unheld);
    writer_->claim(*redis_, status);
    return status;
  }

  [[nodiscard]] bool keeps_log() const { return !writer_->capabilities().mirrors_tables; }
  [[nodiscard]] bool may_wait() const {
    return wait_replicas_ ? *wait_replicas_ > 0 : keeps_log() && !address_.sentinels.empty();
  }

  [[nodiscard]] Address address_with_rights() const {
    Address address = address_;
    address.login.commands =
        "+hello +select +multi +exec +discard +watch +hset +hsetnx +hget +hgetall +hdel";
    if (may_wait()) address.login.commands += " +wait";
    writer_->add_rights(address.login);
    return address;
  }

  // All that both open() and check() refuse. It changes nothing.
  void inspect(Connection& redis, const std::string& key) const {
    redis.call({"WATCH", key, Transactions::fence_key(key)});
    redis.call({"MULTI"});
    redis.call({"EXEC"});
    Commands commands;
    commands.add({"HSET", key, "token", ""});
    commands.add({"HSETNX", key, "id", ""});
    commands.add({"HDEL", key, "id"});
    commands.add({"HGETALL", key});
    if (may_wait()) commands.add({"WAIT", "0", "1"});
    redis.rehearse(commands);
    if (const Reply stored = redis.call({"HGET", key, "position"}); !stored.is_null())
      Transactions::read_position(stored.text(), key);
    writer_->inspect(redis);
  }

  [[nodiscard]] std::string progress_key(const SinkContext& context) const {
    return fmt::format("{}{}:{}", kProgressPrefix, context.pipeline, name_);
  }

  std::string name_;
  Address address_;
  std::optional<std::size_t> wait_replicas_;
  LossHistory history_;
  std::unique_ptr<Writer> writer_;
  std::unique_ptr<Transactions> redis_;
  std::map<TableId, std::string> table_names_;
  Rejects* rejects_ = nullptr;
};

}  // namespace

std::unique_ptr<Sink> make_redis_sink(const Setting& url, const Setting& section) {
  return std::make_unique<RedisSink>(url, section);
}

}  // namespace tidemark
