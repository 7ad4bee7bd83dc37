#include "sources/postgres/catalog/history_json.h"

#include "os/stored_json.h"

namespace tidemark::postgres {
namespace {

stored::Json encode_name(const TableName& name) {
  return stored::Json::array({name.schema, name.table});
}

TableName decode_name(const stored::Json& name) { return {name.at(0), name.at(1)}; }

stored::Json encode_past(Oid oid, const TablePast& table) {
  stored::Json names = stored::Json::array();
  for (const TableName& name : table.names) names.push_back(encode_name(name));
  stored::Json columns = stored::Json::array();
  for (const auto& [number, column] : table.columns) {
    columns.push_back({{"number", number},
                       {"name", column.name},
                       {"names", column.names},
                       {"dropped", column.dropped},
                       {"key_type", column.key_type},
                       {"version", column.version},
                       {"version_since", column.version_since.text()},
                       {"sent_since", stored::spelled(column.sent_since)}});
  }
  return {{"oid", oid},
          {"name", encode_name(table.name)},
          {"names", std::move(names)},
          {"parent", table.parent},
          {"has_stood_alone", table.has_stood_alone},
          {"doubted_through", table.doubted_through.text()},
          {"gone_at", stored::spelled(table.gone_at)},
          {"columns", std::move(columns)}};
}

TablePast decode_past(const stored::Json& entry) {
  TablePast table{
      .name = decode_name(entry.at("name")),
      .parent = stored::whole_number<Oid>(entry.at("parent")),
      .has_stood_alone = entry.at("has_stood_alone"),
      .doubted_through = stored::parsed<Lsn>(entry.at("doubted_through")).value_or(Lsn{}),
      .gone_at = stored::parsed<Lsn>(entry.at("gone_at"))};
  for (const stored::Json& name : entry.at("names").get_ref<const stored::Json::array_t&>())
    table.names.insert(decode_name(name));
  for (const stored::Json& column : entry.at("columns").get_ref<const stored::Json::array_t&>()) {
    table.columns[stored::whole_number<int>(column.at("number"))] = ColumnPast{
        .name = column.at("name"),
        .names = column.at("names").get<std::set<std::string>>(),
        .dropped = column.at("dropped"),
        .key_type = stored::whole_number<Oid>(column.at("key_type")),
        .version = stored::whole_number<Xid>(column.at("version")),
        .version_since = stored::parsed<Lsn>(column.at("version_since")).value_or(Lsn{UINT64_MAX}),
        .sent_since = stored::parsed<Lsn>(column.at("sent_since"))};
  }
  return table;
}

stored::Json encode_history(const ColumnHistory& history) {
  stored::Json tables = stored::Json::array();
  for (const auto& [oid, table] : history.tables) tables.push_back(encode_past(oid, table));
  return {{"database", history.database}, {"tables", std::move(tables)}};
}

ColumnHistory decode_history(const stored::Json& document) {
  ColumnHistory history{document.at("database")};
  for (const stored::Json& entry : document.at("tables").get_ref<const stored::Json::array_t&>()) {
    TablePast& table = history.tables[stored::whole_number<Oid>(entry.at("oid"))];
    table = decode_past(entry);
  }
  return history;
}

constexpr unsigned kHistoryFormat = 1;

}  // namespace

std::optional<ColumnHistory> load_history(const Notes& notes) {
  const auto text = notes.load();
  if (!text) return std::nullopt;
  return stored::parse(*text, notes.place, kHistoryFormat,
                       "restore it; or have each shape rule name its tables and columns as they "
                       "are named now, and delete it",
                       decode_history);
}

void save_history(const ColumnHistory& history, const Notes& notes) {
  notes.save(stored::text_of(kHistoryFormat, encode_history(history)));
}

bool knows_of_renames(const Notes& notes) {
  const auto history = load_history(notes);
  return history && std::ranges::any_of(history->tables, [](const auto& entry) {
           const TablePast& table = entry.second;
           return (table.parent == 0 && table.names.size() > 1) ||
                  std::ranges::any_of(table.columns, [](const auto& column) {
                    return column.second.names.size() > 1;
                  });
         });
}

}  // namespace tidemark::postgres
