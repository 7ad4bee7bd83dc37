#include "format/record_encoder.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/numbers.h"
#include "core/text.h"
#include "format/debezium/encoder.h"
#include "format/native_records.h"

namespace tidemark {
namespace {

void refuse_shared_names(const RecordContext& context) {
  const RecordOptions& options = context.options;
  const bool by_topic =
      (options.partitioned || options.is_debeziums()) && options.topic.uses("table");
  std::map<std::string, TableName> sources;
  for (const auto& [id, table] : context.tables) {
    const std::string destination =
        by_topic ? context.topic_before_reroutes(options.topic, table.name) : table.name.text();
    if (const auto [first, is_new] = sources.emplace(destination, table.shape->name); !is_new) {
      throw UsageError{fmt::format("duplicate destination: {} and {} would both be written as {}",
                                   first->second.text(), table.shape->name.text(), destination),
                       "give each its own name in rename"};
    }
  }
}

}  // namespace

std::string legal_topic(std::string_view text) {
  std::string topic;
  for (const char16_t unit : utf16(text.substr(0, 4 * kLongestTopic))) {
    const char c = unit < 0x80 ? static_cast<char>(unit) : '_';
    const bool legal =
        (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '.' || c == '-';
    topic += legal ? c : '_';
  }
  if (topic.empty() || topic == "." || topic == "..") topic += '_';
  return topic.substr(0, kLongestTopic);
}

const std::string& RecordContext::value_of(const std::string& wanted, const TableName& name) const {
  if (wanted == "prefix") return options.topic_prefix;
  if (wanted == "database") return database;
  if (wanted == "schema") return name.schema;
  return wanted == "table" ? name.table : wanted;
}

std::string RecordContext::topic_before_reroutes(const TextTemplate& form,
                                                 const TableName& name) const {
  return legal_topic(form.fill([&](std::size_t i) { return value_of(form.names()[i], name); }));
}

std::string RecordContext::rerouted(std::string topic) const {
  for (const Reroute& reroute : options.reroutes) {
    if (const auto moved = reroute.apply(topic)) topic = legal_topic(*moved);
  }
  return topic;
}

std::unique_ptr<RecordEncoder> make_record_encoder(const RecordContext& context) {
  refuse_shared_names(context);
  if (context.options.is_debeziums()) return std::make_unique<debezium::Encoder>(context);
  return std::make_unique<NativeRecords>(context);
}

}  // namespace tidemark
