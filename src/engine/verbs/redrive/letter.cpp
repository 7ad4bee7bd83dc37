#include "engine/verbs/redrive/letter.h"

#include <ctime>
#include <iomanip>
#include <sstream>

#include "core/digest.h"
#include "core/numbers.h"
#include "core/outbox_event.h"
#include "core/text.h"
#include "format/json_members.h"
#include "format/json_text.h"
#include "format/json_values.h"
#include "format/malformed_value.h"
#include "journal/entry_codec.h"

namespace tidemark {
namespace {

// As the server would print it, for the usual values. The caller checks.
std::string likely_text(std::string_view json, const Type& type) {
  std::string text = unquoted_json(json);
  if (type.kind == TypeKind::Json) return std::string{json};
  if (type.kind == TypeKind::Bool) return text.substr(0, 1);
  if (type.kind == TypeKind::Bytea) return "\\x" + hex(decode_base64(text).value_or(""));
  if (type.kind == TypeKind::LocalTimestamp || type.kind == TypeKind::UtcTimestamp) {
    std::ranges::replace(text, 'T', ' ');
    if (text.ends_with('Z')) text.replace(text.size() - 1, 1, "+00");
  }
  if (type.kind != TypeKind::Array || !json.starts_with('[')) return text;
  std::vector<std::string> items;
  for (const std::string_view item : split_json(json)) {
    if (item == "null" || item.starts_with('[')) {
      items.push_back(item == "null" ? "NULL" : likely_text(item, type));
      continue;
    }
    items.push_back((std::ostringstream{} << std::quoted(likely_text(item, *type.element))).str());
  }
  return '{' + join(items, {&type.delimiter, 1}) + '}';
}

bool is_written_as(std::string_view text, const Type& type, std::string_view json) try {
  Buffer again;  // NOLINT(misc-const-correctness): the writer fills it
  json_value_writer(type.kind)(again, text, type);
  return trim(again.view()) == json;
} catch (const MalformedValue&) {
  return false;
}

// `exact` is the column's entry in the event's member of that name, or empty. It does not count if
// someone has edited the value.
std::optional<Value> server_value(std::string_view json, std::string_view exact, const Type& type,
                                  Arena& arena) {
  if (!exact.empty()) {
    const std::string text = unquoted_json(exact);
    if (is_written_as(text, type, json)) return Value{arena.copy(text)};
  }
  if (json == "null") return Value{};
  const std::string text = likely_text(json, type);
  if (!is_written_as(text, type, json)) return std::nullopt;
  return Value{arena.copy(text)};
}

// The JSON of a row, a key or null, read into `row`. `exact` has the texts of some of its values.
bool read_values(std::string_view object, std::string_view exact, const Table& table, bool only_key,
                 Arena& arena, std::vector<Value>& row) {
  if (!object.starts_with('{')) return true;
  row.resize(table.columns.size(), Value{Value::Kind::Absent});
  const std::vector<std::string_view> parts = split_json(object);
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    const std::optional<std::size_t> column = table.find(unquoted_json(parts[i]));
    if (only_key && (!column || std::ranges::count(table.key, *column) == 0)) continue;
    if (!column) return false;
    const std::optional<Value> value = server_value(parts[i + 1], raw_member(exact, parts[i]),
                                                    *table.columns[*column].type, arena);
    if (!value) return false;
    row[*column] = *value;
  }
  return true;
}

// See outbox_event.h. Only the values tell of their types.
std::shared_ptr<const Table> outbox_table_for(const TableName& name, std::string_view row) {
  const auto table = std::make_shared<Table>();
  table->name = name;
  table->key = {outbox_column::kKey};
  const auto parts = row.starts_with('{') ? split_json(row) : std::vector<std::string_view>{};
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    Type type{.name = "text", .standard_name = "text"};
    if (i / 2 == outbox_column::kTime && parts[i + 1] != "null") {
      type.kind = parts[i + 1].ends_with("Z\"") ? TypeKind::UtcTimestamp : TypeKind::LocalTimestamp;
    } else if (parse_integer<std::int64_t>(parts[i + 1])) {
      type = {.kind = TypeKind::Integer, .name = "bigint", .standard_name = "int8"};
    } else if (!parts[i + 1].starts_with('"') && parts[i + 1] != "null") {
      type = {.kind = TypeKind::Json, .name = "json", .standard_name = "json"};
    }
    table->columns.push_back({unquoted_json(parts[i]), std::make_shared<Type>(std::move(type))});
  }
  return table->columns.size() >= outbox_column::kFirstHeader ? table : nullptr;
}

std::optional<Timestamp> instant_from(const std::string& iso) {
  std::tm parts{};
  const char* const rest = ::strptime(iso.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  std::string micros = *rest == '.' ? rest + 1 : "";
  std::erase(micros, 'Z');
  micros.resize(6, '0');
  return Timestamp{std::chrono::seconds{::timegm(&parts)} +
                   std::chrono::microseconds{parse_integer<std::int64_t>(micros).value_or(0)}};
}

}  // namespace

Letter::Letter(std::string_view line)
    : line_{line}, event_{is_json(line) ? raw_member(line, R"("event")") : ""} {
  if (event_.starts_with('{') && raw_member(line, R"("format")") == "1") {
    if (field("table").starts_with('"'))
      table_ = TableName{unquoted_json(field("schema")), unquoted_json(field("table"))};
    for (const Op op :
         {Op::Read, Op::Insert, Op::Update, Op::Delete, Op::Truncate, Op::Message, Op::Outbox}) {
      op_ = op;
      if (field("op") == json_string(op_name(op)) && table_.has_value() != (op == Op::Message))
        return;
    }
  }
  throw StopError{"it is not a dead letter that this release can read", "remove that line"};
}

std::string_view Letter::field(std::string_view name) const {
  return raw_member(event_, json_string(name));
}

std::optional<std::string> Letter::rules() const {
  const std::string_view rules = raw_member(line_, R"("rules")");
  return rules.empty() ? std::nullopt : std::optional{unquoted_json(rules)};
}

bool Letter::has_bad_text() const {
  return raw_member(line_, R"("reason")").ends_with("that is no character in UTF-8\"");
}

std::unique_ptr<Batch> Letter::event(const Table* shaped, bool only_key) const {
  const std::string_view exact = raw_member(line_, R"("exact")");
  if (exact.empty()) return event_from_json(shaped, only_key);
  auto batch = decode_alone(decode_base64(unquoted_json(exact)).value_or(""));
  return batch->events().size() == 1 ? std::move(batch) : nullptr;
}

std::unique_ptr<Batch> Letter::event_from_json(const Table* shaped, bool only_key) const {
  const auto seq = parse_integer<std::uint64_t>(field("seq"));
  const auto xid = parse_integer<Xid>(field("xid"));
  const EventSource in_stream = xid ? EventSource::Stream : EventSource::LoneMessage;
  auto batch = std::make_unique<Batch>();
  batch->enter({.commit_lsn = Lsn::parse(unquoted_json(field("lsn"))).value_or(Lsn{}),
                .xid = xid,
                .time = instant_from(unquoted_json(field("time"))),
                .source = seq ? in_stream : EventSource::Snapshot});
  Event event{.op = op_, .seq = seq.value_or(0)};
  if (!table_) {
    const std::string prefix = unquoted_json(field("prefix"));
    const auto content = decode_base64(unquoted_json(field("content")));
    if (!content) return nullptr;
    const std::array row{Value{prefix}, Value{*content}};
    event.new_row = row;
    batch->add(event);
    return batch;
  }
  const auto outbox = op_ == Op::Outbox ? outbox_table_for(*table_, field("new")) : nullptr;
  event.table = op_ == Op::Outbox ? outbox.get() : shaped;
  Arena arena;
  std::vector<Value> old_row;
  std::vector<Value> new_row;
  const std::string_view exact_old = raw_member(field("exact"), R"("old")");
  const std::string_view exact_new = raw_member(field("exact"), R"("new")");
  if (event.table == nullptr ||
      !read_values(field("old"), exact_old, *event.table, only_key, arena, old_row) ||
      !read_values(field("new"), exact_new, *event.table, only_key, arena, new_row) ||
      !read_values(field("key"), op_ == Op::Delete ? exact_old : exact_new, *event.table, only_key,
                   arena, op_ == Op::Delete ? old_row : new_row) ||
      (!only_key && !std::ranges::all_of(new_row, &Value::is_known)))
    return nullptr;
  event.old_row = old_row;
  event.new_row = new_row;
  batch->add(event);
  return batch;
}

}  // namespace tidemark
