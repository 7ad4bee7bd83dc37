#include "sinks/postgres/sent_columns.h"

#include "os/stored_json.h"

namespace tidemark::replica {
namespace {

constexpr unsigned kSentColumnsFormat = 1;

}  // namespace

SentColumns::SentColumns(const ReplicaSettings& settings, const SinkContext& context)
    : notes_{context.notes},
      rules_{settings.rules_digest},
      source_tables_{context.source_tables},
      new_tables_{context.new_tables} {
  const std::optional<std::string> text = notes_.load();
  if (!text) return;
  tables_ = stored::parse(
      *text, notes_.place, kSentColumnsFormat,
      "delete it, and drop from the destination any column that the sink's shape leaves out",
      [](const stored::Json& document) {
        std::map<std::string, Columns> tables;
        // A sink of another kind may have had this name.
        for (const stored::Json& entry : stored::optional_field(document, "columns")) {
          tables[entry.at("table").get<std::string>()] = {
              entry.at("rules").get<std::string>(), entry.at("sent").get<std::set<std::string>>(),
              entry.at("withheld").get<std::set<std::string>>()};
        }
        return tables;
      });
}

void SentColumns::begin(const TableName& target, const Table& shape,
                        const std::set<std::string>& there) {
  Columns& columns = tables_[target.sql()];
  const Columns before = columns;
  if (new_tables_.contains(shape.id)) columns = {};
  // Under the same rules, a table's column is missing because the source dropped it.
  const bool is_document = !source_tables_.contains(shape.name);
  if (columns.rules != rules_ || is_document) columns.withheld.merge(columns.sent);
  columns.rules = rules_;
  for (auto* const names : {&columns.sent, &columns.withheld})
    std::erase_if(*names, [&](const std::string& name) { return !there.contains(name); });
  for (const Column& column : shape.columns) {
    columns.sent.insert(column.name);
    columns.withheld.erase(column.name);
  }
  is_saved_ = is_saved_ && columns == before;
}

void SentColumns::add(const TableName& target, const Table& shape) {
  std::set<std::string>& sent = tables_.at(target.sql()).sent;
  for (const Column& column : shape.columns) {
    if (sent.insert(column.name).second) is_saved_ = false;
  }
}

void SentColumns::save() {
  if (is_saved_) return;
  stored::Json list = stored::Json::array();
  for (const auto& [table, columns] : tables_) {
    list.push_back({{"table", table},
                    {"rules", columns.rules},
                    {"sent", columns.sent},
                    {"withheld", columns.withheld}});
  }
  notes_.save(stored::text_of(kSentColumnsFormat, {{"columns", std::move(list)}}));
  is_saved_ = true;
}

std::set<std::string> SentColumns::withheld(const TableName& target, const Table& shape) const {
  std::set<std::string> names = tables_.at(target.sql()).withheld;
  for (const Column& column : shape.columns) names.erase(column.name);
  return names;
}

}  // namespace tidemark::replica
