#include "sinks/records/record_maker.h"

#include <fmt/core.h>

#include "os/process.h"
#include "sinks/records/record_settings.h"

namespace tidemark {
namespace {

std::string random_uuid() {
  const std::string digits = random_id() + random_id();
  return fmt::format("{}-{}-4{}-8{}-{}", digits.substr(0, 8), digits.substr(8, 4),
                     digits.substr(13, 3), digits.substr(17, 3), digits.substr(20));
}

}  // namespace

RecordMaker::RecordMaker(const Setting& section, Headers headers)
    : context_{.options = read_record_options(section), .run_id = random_uuid()} {
  if (headers == Headers::AreRecords) read_record_headers(section, options());
  if (const Setting* const registry = section.find("registry")) {
    context_.registry = &registry_.emplace(*registry);
  }
}

SinkCapabilities RecordMaker::capabilities() const {
  const bool is_debeziums = options().is_debeziums();
  SinkCapabilities can{
      .carries_messages = true, .reads_constraints = is_debeziums, .reads_load_ends = is_debeziums};
  if (is_debeziums) can.money_digits = options().debezium.money_digits;
  const auto add_columns = [](const TextTemplate& form, std::vector<std::string>& columns) {
    for (const std::string& name : form.names()) {
      if (const auto column = TextTemplate::column_in(name)) columns.emplace_back(*column);
    }
  };
  add_columns(options().topic, can.routing_columns);
  for (const auto& [name, form] : options().headers) add_columns(form, can.header_columns);
  return can;
}

void RecordMaker::open(const SinkContext& context) {
  router_.reset();
  encoder_.reset();
  if (registry_) registry_->check(context.stop);
  if (options().topic_prefix.empty()) options().topic_prefix = context.pipeline;
  context_.database = context.database;
  context_.dialect = context.dialect;
  context_.tables.clear();
  for (const SinkTable& table : context.tables)
    context_.tables[table.shape->id] = {table.shape, table.name()};
  encoder_ = make_record_encoder(context_);
  if (options().topic.uses_columns() || !options().headers.empty())
    router_ = std::make_unique<RowRouter>(context_, *encoder_, context);
}

void RecordMaker::start(const SinkSession& session) {
  session_ = session;
  if (registry_) registry_->stop_on(session.stop);
}

std::vector<std::string> RecordMaker::topics_of(const Table& table) const {
  if (!options().topic.uses_columns()) return {context_.topic_of(table)};
  const RouteList::Routes& routes = router_->routes_of(table);
  return {routes.begin(), routes.end()};
}

std::optional<Instant> RecordMaker::heartbeat(RecordOutput& out) {
  const std::optional<Duration> interval = options().debezium.heartbeat;
  if (!interval) return std::nullopt;
  if (const Instant now = Clock::now(); now >= next_heartbeat_) {
    encoder_->heartbeat(out);
    next_heartbeat_ = now + *interval;
  }
  return next_heartbeat_;
}

}  // namespace tidemark
