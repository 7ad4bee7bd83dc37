#include "transform/outbox_router.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/name_binding.h"
#include "core/error.h"
#include "core/outbox_event.h"
#include "core/text.h"
#include "format/bson_values.h"
#include "format/json_members.h"
#include "os/log.h"
#include "sinks/keyed/collection_row.h"

namespace tidemark {
namespace {

// aggregatetype, aggregate_type and aggregateType are all in use.
std::string loose_spelling(std::string_view name) {
  std::string loose = ascii_lower(name);
  std::erase(loose, '_');
  return loose;
}

template <typename Named>
std::optional<std::size_t> find_field(const std::vector<Named>& all, const std::string& name) {
  auto found = std::ranges::find(all, name, &Named::name);
  if (found == all.end()) {
    found = std::ranges::find(all, loose_spelling(name),
                              [](const Named& one) { return loose_spelling(one.name); });
  }
  if (name.empty() || found == all.end()) return std::nullopt;
  return found - all.begin();
}

// The column of that name, or else the one that has it before or after a rename.
std::optional<std::size_t> column_of(const Table& table, const std::string& field) {
  if (const auto column = find_field(table.columns, field)) return column;
  const auto found = std::ranges::find_if(table.columns, [&](const Column& column) {
    return std::ranges::any_of(column.identity.other_names, [&](const std::string& name) {
      return loose_spelling(name) == loose_spelling(field);
    });
  });
  if (found == table.columns.end()) return std::nullopt;
  return found - table.columns.begin();
}

// The column for a field in `then`, the shape of a change. The application writes by name, so that
// is the one which had the field's name then, unless it has since traded names with `meant`, the
// field's column in `now`.
std::optional<std::size_t> column_then(const std::string& field, const Table& then,
                                       const Column& meant, const Table& now) {
  const auto same = std::ranges::find(then.columns, meant.number, &Column::number);
  if (meant.number <= 0 || same == then.columns.end()) return column_of(then, field);
  if (const auto named = find_field(then.columns, field)) {
    const auto heir = now.find(same->name);
    if (!heir || now.columns[*heir].number != then.columns[*named].number) return named;
  }
  return same - then.columns.begin();
}

std::shared_ptr<Table> make_event_table(const TableName& name,
                                        const std::vector<std::string>& column_names) {
  const auto text = std::make_shared<Type>(Type{.name = "text", .standard_name = "text"});
  auto table = std::make_shared<Table>();
  table->id = std::numeric_limits<TableId>::max();
  table->name = name;
  table->key = {outbox_column::kKey};
  for (const std::string& column : column_names) table->columns.push_back({column, text});
  return table;
}

std::shared_ptr<const Table> with_json_payload(const Table& events) {
  const auto table = std::make_shared<Table>(events);
  table->columns[outbox_column::kPayload].type =
      std::make_shared<Type>(Type{.kind = TypeKind::Json, .name = "json", .standard_name = "json"});
  return table;
}

// A collection's own columns are no fields, but those that a shape computes are.
std::optional<std::size_t> computed_column_of(const Table& table, const std::string& field) {
  const auto column = find_field(table.columns, field);
  return column && table.columns[*column].number < 0 ? column : std::nullopt;
}

struct DocumentMember {
  std::string name;
  std::string_view json;
};

std::vector<DocumentMember> members_of(std::string_view document) {
  const std::vector<std::string_view> parts = split_json(document);
  std::vector<DocumentMember> members;
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2)
    members.push_back({unquoted_json(parts[i]), parts[i + 1]});
  return members;
}

// Nothing for a null, and for a time that is no date.
std::optional<std::string> text_of_member(std::string_view json, bool is_time) {
  if (!is_time) return json == "null" ? std::nullopt : std::optional{plain_text(json)};
  const auto date = read_bson_scalar(json);
  return date ? date->as_timestamptz() : std::nullopt;
}

}  // namespace

OutboxRouter::OutboxRouter(const OutboxConfig& config,
                           const std::vector<std::shared_ptr<const Table>>& tables,
                           const std::vector<ShapeRule>& rules)
    : config_{config},
      fields_{config.key, config.payload, config.time},
      column_names_{"topic", "key", "payload", "time"} {
  const auto add_header = [this](const std::string& name, const std::string& field) {
    column_names_.push_back(name);
    fields_.push_back(field);
  };
  if (!config.id.empty()) add_header("id", config.id);
  for (const auto& [name, field] : config.headers) add_header(name, field);
  std::ranges::copy(config.topic.names(), std::back_inserter(fields_));
  text_messages_ = make_event_table({"outbox", "messages"}, column_names_);
  json_messages_ = with_json_payload(*text_messages_);
  for (const auto& table : tables) {
    if (!config.holds(*table)) continue;
    at_start_[table->id] = table;
    for (const auto& [field, number] : numbers_read(*table)) {
      if (is_rebound(field, number, rules, *table)) rebound_.emplace(table->id, field);
    }
    check(*table);
  }
}

void OutboxRouter::check(const Table& table) const {
  const Plan planned = plan(table);
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    if (fields_[i].empty() || planned.columns[i] || planned.json_events) continue;
    throw UsageError{fmt::format("outbox table {} has no column {}", table.name.text(),
                                 display_identifier(fields_[i])),
                     "name its columns under [outbox], by topic, key, id, payload and headers"};
  }
  const TypeKind time = planned.events->columns[outbox_column::kTime].type->kind;
  if (!config_.time.empty() && time != TypeKind::LocalTimestamp && time != TypeKind::UtcTimestamp) {
    throw UsageError{fmt::format("column {} of {} is not a timestamp",
                                 display_identifier(config_.time), table.name.text()),
                     "correct time under [outbox]"};
  }
}

std::map<std::string, int> OutboxRouter::numbers_read(const Table& outbox) const {
  std::map<std::string, int> numbers;
  if (outbox.bson_column()) return numbers;
  for (const std::string& field : fields_) {
    const auto column = column_of(outbox, field);
    if (column && outbox.columns[*column].number > 0)
      numbers[field] = outbox.columns[*column].number;
  }
  return numbers;
}

std::optional<std::size_t> OutboxRouter::find_column(const Table& table,
                                                     const std::string& field) const {
  const Table& now = *at_start_.at(table.id);
  const auto present = column_of(now, field);
  const auto column =
      present && table.relation == now.relation && !rebound_.contains({table.id, field})
          ? column_then(field, table, now.columns[*present], now)
          : column_of(table, field);
  if (!column && present) {
    log::warn_once(fmt::format("changes to outbox table {} lack column {}, and get null for it",
                               table.name.text(), display_identifier(field)));
  }
  return column;
}

// Changes from before a column was added lack it, and get null.
OutboxRouter::Plan OutboxRouter::plan(const Table& table) const {
  Plan plan{table.shared_from_this()};
  if (!config_.holds(table)) return plan;
  const auto events = make_event_table(table.name, column_names_);
  events->id = table.id;
  const bool is_collection = table.bson_column().has_value();
  if (is_collection) {
    events->columns[outbox_column::kTime].type =
        std::make_shared<Type>(Type{.kind = TypeKind::UtcTimestamp,
                                    .name = "timestamp with time zone",
                                    .standard_name = "timestamptz"});
  }
  for (const std::string& field : fields_) {
    const auto column = plan.columns.emplace_back(is_collection ? computed_column_of(table, field)
                                                                : find_column(table, field));
    if (const std::size_t place = plan.columns.size(); column && place < column_names_.size()) {
      events->columns[place] = table.columns[*column];
      events->columns[place].name = column_names_[place];
    }
  }
  if (is_collection) {
    plan.json_events = with_json_payload(*events);
  } else if (!plan.columns[outbox_column::kPayload - 1]) {
    throw UsageError{fmt::format("outbox table {} has no column {}", table.name.text(),
                                 display_identifier(config_.payload)),
                     "correct payload under [outbox]"};
  }
  plan.events = events;
  return plan;
}

Event OutboxRouter::route(const Event& event, SourceRows& source, Arena& arena) {
  if (event.op == Op::Message && event.new_row[0].text() == config_.message_prefix) {
    return route_message(event, arena);
  }
  if (event.table == nullptr) return event;
  Plan& planned = plans_[event.table->id];
  if (planned.source.get() != event.table) planned = plan(*event.table);
  if (!planned.events) return event;

  // An update that brings a row inside a row filter arrives as an insert with holes.
  const std::vector<std::size_t> holes = event.unchanged_columns();
  const std::optional<Row> row = source.complete(event, holes);
  if (!row) {
    throw UnusableChange{event.table->name,
                         fmt::format("a row of outbox table {} lacks a large value, and is gone",
                                     event.table->name.text())};
  }
  if (planned.json_events) return route_document(event, *row, planned, arena);
  std::vector<Value> fields;
  for (const auto column : planned.columns) {
    const Value value = column ? (*row)[*column] : Value{};
    fields.push_back(holes.empty() || !value.has_text() ? value : Value{arena.copy(value.text())});
  }
  return make(event, *planned.events, fields, arena);
}

// The field `id` finds `_id` by its loose spelling, unless the document has an `id` too.
Event OutboxRouter::route_document(const Event& event, Row row, const Plan& plan,
                                   Arena& arena) const {
  const std::vector<DocumentMember> members = members_of(document_in(*event.table, row));
  std::vector<Value> fields(fields_.size());
  bool is_structure = false;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (const auto column = plan.columns[i]) {
      fields[i] = row[*column];
    } else if (const auto member = find_field(members, fields_[i])) {
      const std::string_view json = members[*member].json;
      const auto text = text_of_member(json, i + 1 == outbox_column::kTime);
      if (text) fields[i] = Value{arena.copy(*text)};
      if (i + 1 == outbox_column::kPayload)
        is_structure = json.find_first_of("{[") == 0 && !read_bson_scalar(json);
    } else if (!fields_[i].empty()) {
      log::warn_once(fmt::format("documents of outbox {} lack field {}, and get null for it",
                                 event.table->name.text(), fields_[i]));
    }
  }
  return make(event, is_structure ? *plan.json_events : *plan.events, fields, arena);
}

// A message cannot be mended once it is in the WAL, so a bad one goes on as a plain message.
Event OutboxRouter::route_message(const Event& message, Arena& arena) const {
  const auto members = read_json_members(message.new_row[1].text());
  const auto has = [&](const std::string& field) {
    return find_field(*members, field).has_value();
  };
  if (!members || !has(config_.payload) || !std::ranges::all_of(config_.topic.names(), has)) {
    log::warning(
        "the outbox message at {} is not a JSON object with a payload and the topic's fields; "
        "passing it on as a plain message",
        message.transaction->commit_lsn.text());
    return message;
  }
  std::vector<Value> fields;
  for (const std::string& field : fields_) {
    const auto index = find_field(*members, field);
    const auto& value = index ? (*members)[*index].value : std::nullopt;
    fields.push_back(value ? Value{arena.copy(*value)} : Value{});
  }
  fields[outbox_column::kTime - 1] = Value{};
  const std::string_view payload = fields[outbox_column::kPayload - 1].text();
  const bool is_structure =
      (payload.starts_with('{') || payload.starts_with('[')) && is_json(payload);
  return make(message, is_structure ? *json_messages_ : *text_messages_, fields, arena);
}

Event OutboxRouter::make(Event event, const Table& events, Row fields, Arena& arena) const {
  const std::span<Value> row = arena.make<Value>(events.columns.size());
  const Row topic_fields = fields.subspan(row.size() - 1);
  row[outbox_column::kTopic] = Value{arena.copy(config_.topic.fill([&](std::size_t i) {
    return topic_fields[i].has_text() ? topic_fields[i].text() : "null";
  }))};
  std::ranges::copy(fields.first(row.size() - 1), row.begin() + 1);
  event.op = Op::Outbox;
  event.table = &events;
  event.new_row = row;
  return event;
}

}  // namespace tidemark
