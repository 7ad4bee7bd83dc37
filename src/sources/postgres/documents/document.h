#pragma once

#include <map>
#include <memory>

#include "config/document_config.h"
#include "sources/documents/joined_document.h"
#include "sources/postgres/catalog/source_table.h"

namespace tidemark::postgres {

class ColumnTracker;

struct Document : JoinedDocument {
  // The names and types of the query's columns, to notice that they have changed.
  std::string signature;
  // For each of them, the table's column that it is, if any. A name can pass to another column.
  std::vector<Result::Origin> origins;
  // The query may read tables that its text does not show (see UsedCode), so each run's locks are
  // checked.
  bool may_read_more = false;
};

// Lets the user's queries see the role's own search path, and change nothing.
Connection connect_for_documents(const Endpoint& endpoint, const std::stop_token& stop);
std::string signature_of(const Result& result);
std::vector<Result::Origin> origins_of(const Result& result);

// Adds the document's own entry to `tables`. Refuses a link that some change could not follow.
Document describe_document(const DocumentConfig& config, Connection& queries, Connection& sql,
                           TypeCatalog& types, const ColumnTracker& tracker,
                           std::vector<SourceTable>& tables);

}  // namespace tidemark::postgres
