#pragma once

#include <string>
#include <vector>

#include "core/names.h"

namespace tidemark {

// How a change to one table leads to the keys of root rows.
struct DocumentLink {
  TableName table;
  // The columns of `table` that lead to the root. Empty means the table's key.
  std::vector<std::string> columns;
  // Takes those columns' values, and gives root keys. If empty, the values are the root's key.
  std::string query;
};

// [documents.NAME]. See docs/reference/documents.md.
struct DocumentConfig {
  TableName name;
  TableName root;
  std::string query;
  std::vector<DocumentLink> links;
};

}  // namespace tidemark
