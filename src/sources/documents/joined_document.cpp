#include "sources/documents/joined_document.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tidemark {

DocumentLink checked_link(DocumentLink link, const Table& table, const TableName& document) {
  if (link.columns.empty()) {
    for (const std::size_t i : table.key) link.columns.push_back(table.columns[i].name);
  }
  if (link.columns.empty()) {
    throw UsageError{fmt::format("document {} needs a key of {}, which has none", document.text(),
                                 table.name.text()),
                     "give it a primary key, or name columns under the document's from"};
  }
  for (const std::string& name : link.columns) {
    const auto column = table.find(name);
    if (!column) {
      throw UsageError{
          fmt::format("{} has no published column {}", table.name.text(), display_identifier(name)),
          "correct it under the document's from"};
    }
    if (table.logs_whole_rows || std::ranges::count(table.key, *column) > 0) continue;
    throw StopError{
        fmt::format("document {} could not tell where a row of {} was before it moved or went, "
                    "because the replica identity lacks {}",
                    document.text(), table.name.text(), display_identifier(name)),
        fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL; and the same for any partitions",
                    table.name.sql())};
  }
  return link;
}

std::string link_title(const DocumentLink& link, const TableName& document) {
  return fmt::format("the link from {} to document {}", link.table.text(), document.text());
}

void require_root_key(const DocumentLink& link, std::size_t width, const JoinedDocument& document) {
  if (width == document.root->key.size()) return;
  throw UsageError{
      fmt::format("{} gives {} columns, and the root's key has {}",
                  link_title(link, document.config->name), width, document.root->key.size()),
      "give the root's key columns, in the order in which its table has them"};
}

void require_listed(const TableName& table, const DocumentConfig& config) {
  if (table == config.root || std::ranges::count(config.links, table, &DocumentLink::table) > 0)
    return;
  throw UsageError{
      fmt::format("the query of document {} reads {}, whose changes would not reach it",
                  config.name.text(), table.text()),
      "add that table under the document's from"};
}

void give_root_key(Table& shape, JoinedDocument& document) {
  const Table& root = *document.root;
  for (const std::size_t i : root.key) {
    const auto column = shape.find(root.columns[i].name);
    if (!column) {
      throw UsageError{
          fmt::format("the query of document {} does not give {}, which is in the root's key",
                      shape.name.text(), display_identifier(root.columns[i].name)),
          "select it under that name"};
    }
    document.root_key.push_back(*column);
    shape.columns[*column].nullable = false;
  }
  shape.relation = root.relation;
  shape.key = shape.declared_key = document.root_key;
  std::ranges::sort(shape.key);
}

void describe_reads(const JoinedDocument& document, const std::vector<SurveyedTable>& tables,
                    SurveyedTable& described) {
  described.key = document.root_key;
  described.root = document.root->id;
  for (const auto& link : document.links) {
    described.reads.insert(link.first);
    std::optional<Drift> drift = tables[link.first].drift;
    if (!drift || (drift->only_mirrors && drift->uncertain)) continue;
    // A rename or a drop leaves a table's events true, but the query may now read another column.
    if (std::exchange(drift->only_mirrors, false)) drift->uncertain = true;
    drift->only_adds = false;
    drift->reason =
        fmt::format("reads {}, which {}", tables[link.first].shape->name.text(), drift->reason);
    described.drift = worse(described.drift, drift);
  }
}

}  // namespace tidemark
