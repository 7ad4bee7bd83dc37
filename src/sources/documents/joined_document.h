#pragma once

#include <map>

#include "config/document_config.h"
#include "sources/source.h"

namespace tidemark {

// A joined document, checked against the source. To the plan and to sinks it is one more table.
struct JoinedDocument {
  const DocumentConfig* config = nullptr;
  std::shared_ptr<const Table> shape;
  // For each of the root's key columns, in the root's order, its place in the shape.
  std::vector<std::size_t> root_key;
  // By table id, with the columns filled in. The root has one too.
  std::multimap<TableId, DocumentLink> links;
  std::shared_ptr<const Table> root;
};

// Views a source's own document type as JoinedDocument pointers.
template <typename Document>
std::vector<const JoinedDocument*> joined_documents(const std::vector<Document>& documents) {
  std::vector<const JoinedDocument*> all;
  all.reserve(documents.size());
  for (const Document& document : documents) all.push_back(&document);
  return all;
}

// These check a document as it is described, and throw StopError for one that cannot be kept right.

// Returns the link with its columns defaulted to the table's key.
DocumentLink checked_link(DocumentLink link, const Table& table, const TableName& document);
std::string link_title(const DocumentLink& link, const TableName& document);
// Requires a link that gives `width` columns to match the root's key.
void require_root_key(const DocumentLink& link, std::size_t width, const JoinedDocument& document);
// Requires a table that the query reads to be the root or a link.
void require_listed(const TableName& table, const DocumentConfig& config);
void give_root_key(Table& shape, JoinedDocument& document);

// Fills in what a survey says of the document, from what it says of the tables.
void describe_reads(const JoinedDocument& document, const std::vector<SurveyedTable>& tables,
                    SurveyedTable& described);

}  // namespace tidemark
