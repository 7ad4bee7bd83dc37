#include "format/outbox_records.h"

#include "core/outbox_event.h"
#include "core/text.h"
#include "format/bytea.h"
#include "format/debezium/table_plan.h"
#include "format/malformed_value.h"
#include "format/temporal.h"

namespace tidemark {
namespace {

using namespace outbox_column;

// Topics are made from data, so there may be any number.
constexpr std::size_t kMostSubjectsKept = 10'000;

RecordPart untouched(const Event& event, std::size_t column, Buffer& out) {
  using Content = RecordPart::Content;
  const Value value = event.new_row[column];
  const TypeKind kind = event.table->columns[column].type->kind;
  if (!value.has_text()) return {};
  if (kind != TypeKind::Bytea) {
    return {value.text(), kind == TypeKind::Json ? Content::Json : Content::Text};
  }
  out.clear();
  for_each_bytea_piece(value.text(), [&](std::string_view bytes) { out.append(bytes); });
  return {out.size() == 0 ? "" : out.view(), Content::Binary};
}

void write_mapped(const debezium::Mapping& mapping, connect::Writer& writer, const Event& event,
                  std::size_t column) try {
  mapping.write(writer, event.new_row[column].text());
} catch (const MalformedValue& expected) {
  throw expected.in(*event.table, event.table->columns[column]);
} catch (const debezium::CannotConvert& error) {
  throw error.in(event, event.table->columns[column]);
}

debezium::Mapping mapping_of(const Event& event, std::size_t column,
                             const debezium::Options& options) {
  Column described = event.table->columns[column];
  described.nullable = described.nullable || !event.new_row[column].has_text();
  return debezium::map_column_or_text(described, options);
}

// Kafka has no time before 1970.
std::optional<std::int64_t> time_ms_of(Value time) {
  if (!time.has_text() || time.text().ends_with("infinity")) return std::nullopt;
  const auto [day, microsecond] = read_timestamp(time.text());
  return day < 0 ? std::nullopt : std::optional{(day * 86'400'000) + (microsecond / 1000)};
}

}  // namespace

void OutboxRecords::encode(const Event& event, std::span<const RecordHeader> first_headers,
                           RecordOutput& out) {
  const debezium::Options& options = context_.options.debezium;
  const Row row = event.new_row;
  const std::string topic = context_.rerouted(legal_topic(row[kTopic].text()));

  headers_.assign(first_headers.begin(), first_headers.end());
  header_values_.resize(row.size());
  for (std::size_t column = kFirstHeader; column < row.size(); ++column) {
    const bool is_text = options.header_encoding == debezium::HeaderEncoding::Text;
    headers_.push_back({event.table->columns[column].name,
                        is_text ? header(event, column) : json_header(event, column)});
  }
  Record record{.topic = topic,
                .role = Record::Role::Outbox,
                .key = options.encode_outbox_key ? encoded(event, kKey, topic, key_)
                                                 : untouched(event, kKey, key_),
                .headers = headers_,
                .time_ms = time_ms_of(row[kTime])};
  if (!options.empty_outbox_payload_deletes || !trim(row[kPayload].text()).empty()) {
    record.value = options.encode_outbox_payload ? encoded(event, kPayload, topic, value_)
                                                 : untouched(event, kPayload, value_);
  }
  out.add(record);
}

RecordPart OutboxRecords::encoded(const Event& event, std::size_t column, const std::string& topic,
                                  Buffer& out) {
  if (encoded_.size() >= kMostSubjectsKept) encoded_.clear();
  const std::string subject = topic + (column == kKey ? "-key" : "-value");
  auto found = encoded_.find(subject);
  if (found == encoded_.end() || found->second.table.get() != event.table) {
    debezium::Mapping mapping = mapping_of(event, column, context_.options.debezium);
    connect::Serializer serializer{mapping.schema, subject,
                                   debezium::serializer_options(context_, column == kKey)};
    found = encoded_
                .insert_or_assign(subject, Encoded{event.table->shared_from_this(),
                                                   std::move(mapping), std::move(serializer)})
                .first;
  }
  Encoded& how = found->second;
  if (!event.new_row[column].has_text()) return how.serializer.serialize_null(out);
  return how.serializer.serialize(out, scratch_, [&](connect::Writer& writer) {
    write_mapped(how.mapping, writer, event, column);
  });
}

// Debezium writes a header's value as its type maps, which for most is the server's text.
std::optional<std::string_view> OutboxRecords::header(const Event& event, std::size_t column) {
  const Column& described = event.table->columns[column];
  Buffer& out = header_values_[column];
  const TypeKind kind = described.type->kind;
  if (!context_.options.is_debeziums() || !event.new_row[column].has_text() ||
      kind == TypeKind::Text || kind == TypeKind::Integer || kind == TypeKind::Json) {
    return untouched(event, column, out).bytes;
  }
  out.clear();
  connect::StringWriter writer{{out, scratch_}};
  write_mapped(debezium::map_column_or_text(described, context_.options.debezium), writer, event,
               column);
  return out.view();
}

std::optional<std::string_view> OutboxRecords::json_header(const Event& event, std::size_t column) {
  const debezium::Mapping mapping = mapping_of(event, column, context_.options.debezium);
  const auto write = [&](connect::Writer& writer) {
    event.new_row[column].has_text() ? write_mapped(mapping, writer, event, column)
                                     : writer.null(mapping.schema);
  };
  const auto json = debezium::header_serializer(context_.options.debezium, mapping.schema);
  return json->serialize(header_values_[column], scratch_, write).bytes;
}

}  // namespace tidemark
