#include "format/json_events.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/numbers.h"
#include "core/text.h"
#include "format/array_reader.h"
#include "format/json_text.h"
#include "format/malformed_value.h"
#include "format/temporal.h"

namespace tidemark {
namespace {

constexpr std::string_view kOpLabel = R"({"op":")";
constexpr std::string_view kLsnLabel = R"(,"lsn":")";
constexpr std::string_view kSeqLabel = R"(","seq":)";
constexpr std::string_view kXidLabel = R"(,"xid":)";

void write_tableless(const Event& event, Buffer& out) {
  out.append(R"(,"schema":null,"table":null,"key":null,"old":null,"new":null)");
  if (event.op == Op::Message) {
    out.append(R"(,"prefix":)");
    write_json_string(out, event.new_row[0].text());
    out.append(R"(,"content":")");
    write_base64(out, event.new_row[1].text());
    out.append('"');
  } else if (event.op == Op::Begin && !event.transaction->origin.empty()) {
    out.append(R"(,"origin":)");
    write_json_string(out, event.transaction->origin);
  }
}

void write_columns(const Table& table, Buffer& out) {
  out.append(R"(,"key":null,"old":null,"new":null,"columns":[)");
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    const Column& column = table.columns[i];
    out.append(fmt::format(R"({}{{"name":{},"type":{},"key":{}}})", i == 0 ? "" : ",",
                           json_string(column.name), json_string(type_text(column)),
                           std::ranges::count(table.key, i) > 0));
  }
  out.append(']');
}

void write_lookup(const Event& update, Buffer& out) {
  if (update.lookup != Lookup::None)
    out.append(update.lookup == Lookup::Found ? R"(,"looked_up":"found")"
                                              : R"(,"looked_up":"gone")");
  if (update.update_description.empty()) return;
  out.append(R"(,"update_description":)");
  out.append(update.update_description);
}

// Whether the value's JSON is also another value's: JSON's null reads as SQL NULL, and an array has
// no bounds. An array's elements may be either.
bool needs_exact_text(std::string_view text, const Type& type) {
  if (type.kind == TypeKind::Json) return trim(text) == "null";
  if (type.kind != TypeKind::Array) return false;
  if (text.starts_with('[')) return true;
  const Type& element = *type.element;
  if (element.kind != TypeKind::Array &&
      (element.kind != TypeKind::Json || text.find("null") == std::string_view::npos))
    return false;
  using Token = ArrayReader::Token;
  ArrayReader reader{text, type.delimiter};
  for (Token token = reader.next(); token != Token::End; token = reader.next()) {
    if (token == Token::Element && needs_exact_text(reader.element(), element)) return true;
  }
  return false;
}

// Cuts `text` at the first `label` and returns what stood before it.
std::optional<std::string_view> take_until(std::string_view& text, std::string_view label) {
  const auto found = text.find(label);
  if (found == std::string_view::npos) return std::nullopt;
  const std::string_view taken = text.substr(0, found);
  text.remove_prefix(found + label.size());
  return taken;
}

}  // namespace

JsonEventEncoder::JsonEventEncoder(std::vector<std::string> table_names)
    : table_names_{std::move(table_names)}, plans_(table_names_.size()) {}

void JsonEventEncoder::encode(const Event& event, Buffer& out) {
  out.append(kOpLabel);
  out.append(op_name(event.op));
  out.append('"');
  if (event.table == nullptr) {
    write_tableless(event, out);
  } else if (event.op == Op::Schema) {
    out.append(plan_for(*event.table).names);
    write_columns(*event.table, out);
  } else {
    write_change(event, plan_for(*event.table), out);
  }
  write_trailer(event, out);
}

bool JsonEventEncoder::encode_key(const Table& table, Row row, Buffer& out) {
  if (!has_key(table, row)) return false;
  write_key(row, plan_for(table), out);
  return true;
}

void JsonEventEncoder::encode_brief(Op op, const Table& table, Row row, Buffer& out) {
  const TablePlan& plan = plan_for(table);
  out.append(kOpLabel);
  out.append(op_name(op));
  out.append('"');
  out.append(plan.names);
  out.append(R"(,"key":)");
  write_key(row, plan, out);
  out.append('}');
}

const JsonEventEncoder::TablePlan& JsonEventEncoder::plan_for(const Table& table) {
  TablePlan& plan = plans_[table.id];
  if (plan.table.get() == &table) return plan;
  plan = {table.shared_from_this(),
          fmt::format(R"(,"schema":{},"table":{})", json_string(table.name.schema),
                      json_string(table_names_[table.id]))};
  for (const Column& column : table.columns) {
    const TypeKind kind = column.type->kind;
    if (!column.key_only && (kind == TypeKind::Json || kind == TypeKind::Array))
      plan.ambiguous_columns.push_back(plan.columns.size());
    plan.columns.push_back(
        {fmt::format(",{}:", json_string(column.name)), json_value_writer(kind), column.key_only});
  }
  return plan;
}

void JsonEventEncoder::write_change(const Event& event, const TablePlan& plan, Buffer& out) {
  out.append(plan.names);
  out.append(R"(,"key":)");
  write_key(event.keyed_row(), plan, out);
  if (event.old_row.empty()) {
    out.append(R"(,"old":null)");
  } else {
    out.append(R"(,"old":)");
    write_row(event.old_row, plan, out);
  }
  const bool lacks_new = event.op == Op::Delete || event.op == Op::Truncate;
  if (lacks_new) {
    out.append(R"(,"new":null)");
  } else {
    out.append(R"(,"new":)");
    write_row(event.new_row, plan, out);
    if (event.lookup == Lookup::None) write_unchanged(event.new_row, plan, out);
  }
  if (!plan.ambiguous_columns.empty())
    write_exact(event.old_row, lacks_new ? Row{} : event.new_row, plan, out);
  if (event.op == Op::Update) write_lookup(event, out);
}

// A key column is null only in a change from before the column became the key.
bool JsonEventEncoder::has_key(const Table& table, Row row) {
  return !table.key.empty() && !row.empty() &&
         std::ranges::all_of(table.key, [row](std::size_t i) { return row[i].has_text(); });
}

void JsonEventEncoder::write_key(Row row, const TablePlan& plan, Buffer& out) {
  const auto& key = plan.table->key;
  if (!has_key(*plan.table, row)) {
    out.append("null");
    return;
  }
  out.append('{');
  for (const std::size_t column : key) write_member(row, column, column == key.front(), plan, out);
  out.append('}');
}

void JsonEventEncoder::write_row(Row row, const TablePlan& plan, Buffer& out) {
  out.append('{');
  bool first = true;
  for (std::size_t column = 0; column < row.size(); ++column) {
    if (!row[column].is_known() || plan.columns[column].key_only) continue;
    write_member(row, column, std::exchange(first, false), plan, out);
  }
  out.append('}');
}

void JsonEventEncoder::write_unchanged(Row row, const TablePlan& plan, Buffer& out) {
  bool any = false;
  for (std::size_t column = 0; column < row.size(); ++column) {
    if (row[column].kind() != Value::Kind::Unchanged) continue;
    out.append(std::exchange(any, true) ? "," : R"(,"unchanged":[)");
    write_json_string(out, plan.table->columns[column].name);
  }
  if (any) out.append(']');
}

void JsonEventEncoder::write_exact(Row old_row, Row new_row, const TablePlan& plan, Buffer& out) {
  const bool has_old = write_exact_texts(old_row, R"(,"exact":{"old":{)", plan, out);
  const bool has_new =
      write_exact_texts(new_row, has_old ? R"(,"new":{)" : R"(,"exact":{"new":{)", plan, out);
  if (has_old || has_new) out.append('}');
}

// False, having written nothing, if no value of the row needs its text.
bool JsonEventEncoder::write_exact_texts(Row row, std::string_view opening, const TablePlan& plan,
                                         Buffer& out) {
  bool any = false;
  for (const std::size_t column : plan.ambiguous_columns) {
    if (column >= row.size() || !row[column].has_text() ||
        !needs_exact_text(row[column].text(), *plan.table->columns[column].type))
      continue;
    out.append(std::exchange(any, true) ? "," : opening);
    out.append(std::string_view{plan.columns[column].label}.substr(1));
    write_json_string(out, row[column].text());
  }
  if (any) out.append('}');
  return any;
}

void JsonEventEncoder::write_member(Row row, std::size_t column, bool first, const TablePlan& plan,
                                    Buffer& out) {
  out.append(std::string_view{plan.columns[column].label}.substr(first ? 1 : 0));
  if (!row[column].has_text()) {
    out.append("null");
    return;
  }
  const Column& described = plan.table->columns[column];
  try {
    plan.columns[column].write(out, row[column].text(), *described.type);
  } catch (const MalformedValue& expected) {
    throw expected.in(*plan.table, described);
  }
}

void JsonEventEncoder::write_trailer(const Event& event, Buffer& out) {
  const Transaction& transaction = *event.transaction;
  if (!described_ || described_->commit_lsn != transaction.commit_lsn ||
      described_->xid != transaction.xid || described_->time != transaction.time) {
    described_ = transaction;
    before_seq_.clear();
    before_seq_.append(kLsnLabel);
    before_seq_.append(transaction.commit_lsn.text());
    before_seq_.append(kSeqLabel);

    after_seq_.clear();
    after_seq_.append(kXidLabel);
    if (transaction.xid) {
      after_seq_.append_number(*transaction.xid);
    } else {
      after_seq_.append("null");
    }
    if (!transaction.gtid.empty()) {
      after_seq_.append(R"(,"gtid":)");
      write_json_string(after_seq_, transaction.gtid);
    } else if (event.table != nullptr && has_binlog(event.table->dialect)) {
      after_seq_.append(R"(,"gtid":null)");
    }
    if (transaction.time) {
      after_seq_.append(R"(,"time":")");
      write_iso_instant(after_seq_, *transaction.time);
      after_seq_.append(R"("})");
    } else {
      after_seq_.append(R"(,"time":null})");
    }
  }

  out.append(before_seq_.view());
  if (transaction.was_read() || event.op == Op::Begin || event.op == Op::Commit) {
    out.append("null");
  } else {
    out.append_number(event.seq);
  }
  out.append(after_seq_.view());
}

EncodedPosition position_of_json_event(std::string_view line) {
  // The trailer follows all user data, so the last "lsn" is ours.
  const auto trailer_at = line.rfind(kLsnLabel);
  if (!line.starts_with(kOpLabel) || !line.ends_with('}') || trailer_at == std::string_view::npos) {
    return {};
  }
  std::string_view head = line.substr(kOpLabel.size());
  std::string_view trailer = line.substr(trailer_at + kLsnLabel.size());
  const auto op = take_until(head, "\"");
  const auto lsn = Lsn::parse(take_until(trailer, kSeqLabel).value_or(""));
  const auto seq_text = take_until(trailer, kXidLabel);
  if (!op || !lsn || !seq_text) return {};

  if (*op == op_name(Op::Begin)) return {true, Position::begin_of(*lsn)};
  if (*op == op_name(Op::Commit)) return {true, Position::commit_of(*lsn)};
  if (*seq_text == "null") return {true, std::nullopt};
  const auto seq = parse_integer<std::uint64_t>(*seq_text);
  if (!seq) return {};
  return {true, Position::change(*lsn, *seq)};
}

}  // namespace tidemark
