#include "sinks/records/row_router.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/numbers.h"
#include "format/describe_row.h"

namespace tidemark {
namespace {

Value spelled_value(Row row, const Table& table, std::optional<std::size_t> column) {
  if (!column) return Value{Value::Kind::Null};
  if (row.empty()) return Value{Value::Kind::Absent};
  const Value value = row[*column];
  if (!value.has_text() || table.columns[*column].type->kind != TypeKind::Bool) return value;
  return Value{value.text() == "t" ? "true" : "false"};
}

Event delete_of(Event event, Row old_row) {
  event.op = Op::Delete;
  event.old_row = old_row;
  event.new_row = {};
  return event;
}

}  // namespace

std::string route_part(Value value) {
  if (!value.has_text()) return "_xNULL";
  if (value.text().empty()) return "_xEMPTY";
  std::string part;
  for (std::string_view rest = value.text(); !rest.empty(); rest.remove_prefix(1)) {
    const char c = rest.front();
    const bool starts_escape =
        rest.starts_with("_x") && rest.find_first_of("0123456789ABCDEFN", 2) == 2;
    // Kafka keeps names that start with an underscore for itself.
    const bool is_plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) ||
                          c == '-' || (c == '_' && !part.empty() && !starts_escape);
    is_plain ? part += c : part += fmt::format("_x{:02X}", static_cast<unsigned char>(c));
  }
  return part;
}

RowRouter::RowRouter(const RecordContext& context, RecordEncoder& encoder, const SinkContext& sink)
    : context_{context}, encoder_{encoder}, routes_{sink.routes, context.options.topic.text()} {
  if (!context.options.shows_keys) {
    throw UsageError{"only values are written, so a row's topic and headers would be lost",
                     R"(set contents = "records")"};
  }
  for (const auto& [id, table] : context.tables) check(*table.shape, sink);
}

void RowRouter::check(const Table& table, const SinkContext& sink) const {
  const auto columns_of = [&](const TextTemplate& form) {
    std::vector<std::size_t> columns;
    for (const std::string& name : form.names()) {
      const auto wanted = TextTemplate::column_in(name);
      const auto column = wanted ? table.find(*wanted) : std::nullopt;
      if (column) columns.push_back(*column);
      if (!wanted || column) continue;
      throw UsageError{fmt::format("{{{}}} names a column that the sink does not get of {}", name,
                                   table.name.text()),
                       "write the name that the sink knows it by, which a rename changes, compute "
                       "it for that table, or "
                       "leave that table to another sink"};
    }
    return columns;
  };
  for (const auto& [name, form] : context_.options.headers) columns_of(form);
  for (const std::size_t column : columns_of(context_.options.topic)) {
    if (table.identity_carries(column) || sink.insert_only_tables.contains(table.id)) continue;
    throw StopError{
        fmt::format("the sink routes {} by {}, which its updates and deletes do not carry",
                    table.name.text(), display_identifier(table.columns[column].name)),
        sink.source_tables.contains(table.name) ? whole_rows_fix(table)
                                                : "route a document by a column of its key"};
  }
}

RowRouter::Form RowRouter::form_for(const TextTemplate& form, const Table& table) const {
  const RecordContext::Destination& destination = context_.tables.at(table.id);
  Form filled{{form.literals().front()}};
  for (std::size_t i = 0; i < form.names().size(); ++i) {
    if (const auto column = TextTemplate::column_in(form.names()[i])) {
      filled.columns.push_back(table.find_routed(*column));
      filled.literals.emplace_back();
    } else {
      filled.literals.back() += context_.value_of(form.names()[i], destination.name);
    }
    filled.literals.back() += form.literals()[i + 1];
  }
  return filled;
}

const RowRouter::Plan& RowRouter::plan_for(const Table& table) {
  Plan& plan = plans_[table.id];
  if (plan.table.get() == &table) return plan;
  plan = {table.shared_from_this(), form_for(context_.options.topic, table)};
  for (std::string& literal : plan.topic.literals) {
    // By itself, a dot would be no topic.
    literal = legal_topic(literal.insert(0, "x")).substr(1);
    if (&literal != plan.topic.literals.data()) plan.family += '*';
    plan.family += literal;
  }
  for (const auto& [name, form] : context_.options.headers)
    plan.headers.push_back(form_for(form, table));
  return plan;
}

std::optional<std::string> RowRouter::route_of(const Plan& plan, Row row) {
  std::string route = plan.topic.literals.front();
  for (std::size_t i = 0; i < plan.topic.columns.size(); ++i) {
    const Value value = spelled_value(row, *plan.table, plan.topic.columns[i]);
    if (!value.is_known()) return std::nullopt;
    route +=
        route_part(value.has_text() ? Value{value.text().substr(0, kLongestTopic + 1)} : value);
    route += plan.topic.literals[i + 1];
  }
  return route;
}

void RowRouter::admit(const Plan& plan, const std::string& route, const Event& event) {
  if (routes_.of(plan.family).contains(route)) return;
  if (route.size() > kLongestTopic) {
    throw RowRefused{fmt::format("the topic of {} would be longer than {} bytes",
                                 describe_row(event), kLongestTopic),
                     "route by a shorter value, such as a computed column"};
  }
  if (routes_.size() >= context_.options.max_routes) {
    throw RowRefused{fmt::format("{} would go to {}, and the sink already has its {} routes",
                                 describe_row(event), route, context_.options.max_routes),
                     "raise max_routes, or route by a column with fewer values"};
  }
  routes_.add(plan.family, route);
  admit_expected(plan);
  routes_.save();
}

bool RowRouter::has_room_for(std::string_view route) const {
  return route.size() <= kLongestTopic && routes_.size() < context_.options.max_routes;
}

// Admits the coming events' routes ahead of time. Stops at an event that goes to every route, such
// as a truncate, which must not reach routes that are first used after it.
void RowRouter::admit_expected(const Plan& plan) {
  for (const Event& event : expected_) {
    if (event.table != nullptr && event.op > Op::Delete && event.op != Op::Outbox) break;
    if (event.table != plan.table.get() || event.op >= Op::Delete) continue;
    const std::optional<std::string> route = route_of(plan, event.new_row);
    if (route && has_room_for(*route)) routes_.add(plan.family, *route);
  }
}

void RowRouter::encode(const Event& event, SourceRows& source, RecordOutput& out) {
  while (!expected_.empty()) {
    const bool is_in_hand = expected_.data() == &event;
    expected_ = expected_.subspan(1);
    if (is_in_hand) break;
  }
  if (event.table == nullptr || event.op == Op::Outbox) {
    encoder_.encode(event, {}, source, out);
    return;
  }
  source_ = &source;
  out_ = &out;
  const Plan& plan = plan_for(*event.table);
  if (plan.topic.columns.empty()) {
    send(event, plan, {});
  } else if (event.op <= Op::Delete) {
    encode_row(event, plan);
  } else {
    for (const std::string& route : routes_.of(plan.family)) send(event, plan, route);
  }
}

// Both halves of a move have the event's position, and no sink stores one between them.
void RowRouter::encode_row(const Event& event, const Plan& plan) {
  if (event.op == Op::Delete) {
    depart(event, plan, {});
    return;
  }
  const std::optional<std::string> to = route_of(plan, event.new_row);
  if (!to) {
    throw RowRefused{fmt::format("{} lacks the value that it is routed by", describe_row(event)),
                     "skip it, and then redrive it"};
  }
  Event arrival = event;
  // First, since a redrive of a row that its new route refuses would not know the old one.
  if (event.op == Op::Update && depart(event, plan, *to)) {
    arrival.op = Op::Insert;
    arrival.old_row = {};
  }
  admit(plan, *to, event);
  send(arrival, plan, *to);
}

// Deletes the old row from wherever it was, unless that is `to`. True if it surely was elsewhere.
bool RowRouter::depart(const Event& event, const Plan& plan, std::string_view to) {
  std::vector<Value> space;
  const Event departure = delete_of(event, event.row_before(space));
  const std::optional<std::string> from = route_of(plan, departure.old_row);
  if (from == to) return false;
  if (!from) {
    // A row that was asked for and not found has a delete of its own, which knows its route.
    if (!event.is_read_by_key) depart_from_any(event, plan, to);
    return false;
  }
  // A route that cannot be made never got the row.
  if (routes_.of(plan.family).contains(*from) || has_room_for(*from)) {
    admit(plan, *from, departure);
    send(departure, plan, *from);
  }
  return true;
}

// Any route may hold the row, and all but one have no right to hear of it.
void RowRouter::depart_from_any(const Event& event, const Plan& plan, std::string_view to) {
  const Row given = event.old_row.empty() ? event.new_row : event.old_row;
  std::vector<Value> key(given.size(), Value{Value::Kind::Absent});
  for (const std::size_t column : event.table->key) key[column] = given[column];
  for (const std::string& route : routes_.of(plan.family)) {
    if (route == to) continue;
    if (!context_.options.routes_share_keys) {
      throw RowRefused{
          fmt::format("the {} of {} does not say which route the row was on", op_name(event.op),
                      describe_row(event)),
          "if an expression computes the route, have it give the old one for that row; or if every "
          "route may learn its key, set routes_share_keys = true; otherwise remove the row from "
          "its "
          "old route yourself"};
    }
    send(delete_of(event, key), plan, route);
  }
}

void RowRouter::send(const Event& event, const Plan& plan, std::string_view route) {
  header_values_.clear();
  for (const Form& form : plan.headers) {
    std::optional<std::string>& text = header_values_.emplace_back(form.literals.front());
    for (std::size_t i = 0; text && i < form.columns.size(); ++i) {
      const Value value = spelled_value(event.keyed_row(), *plan.table, form.columns[i]);
      (*text += value.text()) += form.literals[i + 1];
      if (!value.has_text()) text.reset();
    }
  }
  encoder_.encode(event, route, *source_, plan.headers.empty() ? *out_ : *this);
}

void RowRouter::add(const Record& record) {
  headers_.assign(record.headers.begin(), record.headers.end());
  for (std::size_t i = 0; i < header_values_.size(); ++i)
    headers_.push_back({context_.options.headers[i].first, header_values_[i]});
  Record with_headers = record;
  with_headers.headers = headers_;
  out_->add(with_headers);
}

}  // namespace tidemark
