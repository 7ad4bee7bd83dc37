#include "format/debezium/encoder.h"

#include <fmt/core.h>

#include "format/describe_row.h"

namespace tidemark::debezium {
namespace {

using Role = Record::Role;

std::int64_t wall_clock_ns() {
  return std::chrono::nanoseconds{std::chrono::system_clock::now().time_since_epoch()}.count();
}

// Old WAL may be from before the replica identity held the key.
void require_key_sent(const TablePlan& plan, Row row, const Event& event) {
  for (const std::size_t column : plan.key_columns) {
    if (row[column].is_known()) continue;
    throw RowRefused{
        fmt::format("a change to {} lacks {}, by which this format keys it", describe_row(event),
                    display_identifier(event.table->columns[column].name)),
        "name the replica identity's columns in key in the sink's shape"};
  }
}

Record tombstone_for(const Record& deletion) {
  return {.topic = deletion.topic,
          .role = Role::Tombstone,
          .key = deletion.key,
          .headers = deletion.headers};
}

}  // namespace

Encoder::Encoder(const RecordContext& context)
    : context_{context}, options_{context.options}, side_{context}, outbox_{context} {
  if (options_.debezium.context_headers) {
    context_headers_ = {{"__debezium.context.connectorLogicalName", options_.topic_prefix},
                        {"__debezium.context.taskId", "0"},
                        {"__debezium.context.connectorName", connector_name(context.dialect)},
                        {"__debezium.context.runId", context.run_id}};
  }
  if (const auto json =
          header_serializer(options_.debezium, connect::plain(connect::Kind::String))) {
    encoded_context_.resize(context_headers_.size());
    for (std::size_t i = 0; i < context_headers_.size(); ++i) {
      std::optional<std::string_view>& value = context_headers_[i].value;
      const auto write = [&](connect::Writer& writer) { writer.string(*value); };
      value = json->serialize(encoded_context_[i], scratch_, write).bytes;
    }
  }
  // Planned and thrown away: a plan is large, and many tables may never change.
  for (const auto& [id, table] : context.tables) {
    require_usable_key(*table.shape);
    plan_table(context, *table.shape);
  }
}

void Encoder::encode(const Event& event, std::string_view route, SourceRows& source,
                     RecordOutput& out) {
  route_ = route;
  Provenance from{.context = &context_, .event = &event, .now_ns = wall_clock_ns()};
  if (event.op == Op::Begin) {
    side_.begin(event, out);
  } else if (event.op == Op::Commit) {
    side_.commit(event, out);
  } else if (event.op == Op::Message) {
    side_.count(from);
    side_.message(from, out);
  } else if (event.op == Op::Outbox) {
    from.table = &outbox_tables_.try_emplace(event.table->id, event.table->name).first->second;
    side_.count(from);
    outbox_.encode(event, context_headers_, out);
  } else {
    encode_change(from, source, out);
  }
}

void Encoder::heartbeat(RecordOutput& out) { side_.heartbeat(wall_clock_ns() / 1'000'000, out); }

// Debezium would write a zero for a null from before the column became NOT NULL.
TablePlan& Encoder::plan_for(const Event& event) {
  TablePlan& plan = plans_[event.table->id];
  if (plan.table.get() != event.table) plan = plan_table(context_, *event.table);
  std::set<std::size_t> nulls;
  for (const Row row : {event.old_row, event.new_row}) {
    if (row.empty()) continue;
    for (const std::size_t column : plan.required_columns) {
      if (row[column].kind() == Value::Kind::Null) nulls.insert(column);
    }
  }
  if (!nulls.empty()) {
    nulls.merge(plan.once_nullable);
    plan = plan_table(context_, *event.table, std::move(nulls));
  }
  return plan;
}

std::string_view Encoder::snapshot_marker(const Event& event) {
  if (event.transaction->is_refresh()) return "incremental";
  const bool is_first = tables_loaded_.empty();
  const bool is_first_of_table = tables_loaded_.insert(event.table->id).second;
  if (event.load_end == LoadEnd::OfLoad) return "last";
  if (context_.dialect == Dialect::MongoDb) return "true";
  if (is_first) return "first";
  if (event.load_end == LoadEnd::OfTable) return "last_in_data_collection";
  return is_first_of_table ? "first_in_data_collection" : "true";
}

void Encoder::encode_change(Provenance from, SourceRows& source, RecordOutput& out) {
  const Event& event = *from.event;
  TablePlan& plan = plan_for(event);
  from.table = plan.name;
  if (!route_.empty()) {
    if (plan.key.serializer) plan.key.serializer->use_subject(route_, "-key");
    plan.value.serializer->use_subject(route_, "-value");
  }
  headers_.clear();
  if (event.op == Op::Truncate) {
    if (options_.truncates != RecordOptions::Truncates::Skip) add(plan, {"t", {}, {}, from}, out);
  } else if (event.op == Op::Read) {
    from.snapshot = snapshot_marker(event);
    add(plan, {"r", {}, event.new_row, from}, out);
  } else if (event.op == Op::Delete) {
    add(plan, {"d", event.old_row, {}, from}, out);
  } else if (event.changes(plan.key_columns)) {
    add_other_key_header("__debezium.newkey", plan, event.new_row, from);
    add(plan, {"d", event.old_row, {}, from}, out);
    add_other_key_header("__debezium.oldkey", plan, event.old_row, from);
    if (const auto row = filled_row(event, plan, true, source))
      add(plan, {"c", {}, *row, from}, out);
  } else if (const auto row = filled_row(event, plan, event.op == Op::Insert, source)) {
    add(plan, {event.op == Op::Insert ? "c" : "u", event.old_row, *row, from}, out);
  }
}

// A placeholder tells a consumer to keep the value that it has, and under a new key it has none.
std::optional<Row> Encoder::filled_row(const Event& event, const TablePlan& plan,
                                       bool under_new_key, SourceRows& source) const {
  using Toast = RecordOptions::Toast;
  if (options_.toast == Toast::MarkOnly) return event.new_row;
  std::vector<std::size_t> holes;
  for (const auto& [column, mapping] : plan.value.columns) {
    if (event.new_row[column].kind() == Value::Kind::Unchanged &&
        (under_new_key || options_.toast == Toast::Read || !mapping.placeholder)) {
      holes.push_back(column);
    }
  }
  if (holes.empty()) return event.new_row;
  const std::optional<Row> row = source.complete(event, holes);
  return row || options_.format == RecordOptions::Format::Unwrapped ? row : event.new_row;
}

void Encoder::add_other_key_header(std::string_view name, TablePlan& plan, Row row,
                                   const Provenance& from) {
  other_key_.clear();
  write_key_header(plan, row, from, other_key_, scratch_);
  headers_ = {{name, other_key_.view()}};
  headers_.insert(headers_.end(), context_headers_.begin(), context_headers_.end());
}

void Encoder::add(TablePlan& plan, Change change, RecordOutput& out) {
  side_.count(change.from);
  const Row keyed = change.after.empty() ? change.before : change.after;
  Record record{.topic = route_.empty() ? plan.topic : route_,
                .role = keyed.empty() ? Role::Truncate : Role::Change,
                .headers = headers_.empty() ? context_headers_ : headers_};
  if (plan.key.serializer && !keyed.empty()) {
    require_key_sent(plan, keyed, *change.from.event);
    record.key = make_key(plan, keyed, change.from, key_, scratch_);
  }
  if (options_.format == RecordOptions::Format::Unwrapped) {
    add_unwrapped(plan, change, record, out);
    return;
  }
  record.value = make_value(plan, change, value_, scratch_);
  out.add(record);
  if (change.op == "d" && options_.tombstones) out.add(tombstone_for(record));
}

void Encoder::add_unwrapped(TablePlan& plan, const Change& change, Record record,
                            RecordOutput& out) {
  const Options& options = options_.debezium;
  if (change.op == "t") {
    headers_ = context_headers_;
    headers_.push_back({"tidemark.op", "truncate"});
    record.headers = headers_;
    out.add(record);
    return;
  }
  const bool deleted = change.op == "d";
  if (!plan.key.serializer && !change.before.empty() && !options.allow_keyless) {
    throw RowRefused{
        fmt::format("{} was changed or deleted, and without a key format row cannot say which",
                    describe_row(*change.from.event)),
        "add a primary key, name one in the sink's shape, or set allow_keyless = true under its "
        "[debezium]"};
  }
  if (deleted && options.deletes == Deletes::Drop) return;
  if (!options.add_headers.empty()) {
    if (headers_.empty()) headers_ = context_headers_;
    header_values_.resize(options.add_headers.size());
    for (std::size_t i = 0; i < header_values_.size(); ++i)
      headers_.push_back({options.add_headers[i].name,
                          make_added_header(plan, i, change, header_values_[i], scratch_)});
    record.headers = headers_;
  }
  if (!deleted || options.deletes == Deletes::Rewrite) {
    record.value = make_value(plan, change, value_, scratch_);
  } else if (plan.deleted_value) {
    record.value = plan.deleted_value->serialize_null(value_);
  }
  out.add(record);
  if (deleted && options.deletes == Deletes::Rewrite && options_.tombstones)
    out.add(tombstone_for(record));
}

}  // namespace tidemark::debezium
