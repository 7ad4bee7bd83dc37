#include "cli/document_settings.h"

#include "core/name_settings.h"

namespace tidemark {
namespace {

DocumentLink read_link(TableName table, const Setting& section) {
  section.allow_only({"columns", "query"});
  if (section.members().empty()) section.reject("is empty", "add columns, or a query");
  DocumentLink link{std::move(table)};
  section.read_text("query", link.query);
  if (const auto* s = section.find("columns")) {
    for (const Setting& column : s->list())
      link.columns.push_back(read_column_name(column.string(), column));
  }
  return link;
}

const Setting& required(const Setting& section, std::string_view key) {
  const Setting* const found = section.find(key);
  if (found == nullptr)
    section.reject("has no " + std::string{key}, "add it; see docs/reference/documents.md");
  return *found;
}

DocumentConfig read_document(const Setting& section) {
  section.allow_only({"root", "query", "from"});
  const Setting& root = required(section, "root");
  DocumentConfig document{read_table_name(section.key(), section),
                          read_table_name(root.string(), root),
                          required(section, "query").nonempty_string()};
  const Setting* const from = section.find("from");
  for (const Setting& table : from == nullptr ? Setting::List{} : from->members()) {
    for (const Setting& link : table.is_list() ? table.list() : Setting::List{table}) {
      document.links.push_back(read_link(read_table_name(table.key(), table), link));
    }
  }
  return document;
}

}  // namespace

std::vector<DocumentConfig> read_documents(const Setting& section) {
  std::vector<DocumentConfig> documents;
  for (const Setting& document : section.members()) documents.push_back(read_document(document));
  return documents;
}

}  // namespace tidemark
