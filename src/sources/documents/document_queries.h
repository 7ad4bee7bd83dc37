#pragma once

#include <span>

#include "sources/documents/joined_document.h"

namespace tidemark {

// Runs the users' queries under [documents], on one connection. Keys and values are packed rows.
class DocumentQueries {
 public:
  using OnRow = std::function<void(Row)>;

  virtual ~DocumentQueries() = default;

  // Throws RetryError, perhaps after the rows, if their columns are no longer the document's.
  virtual void select(const JoinedDocument& document, std::span<const std::string> keys,
                      const OnRow& on_row) = 0;
  virtual void follow(const DocumentLink& link, std::span<const std::string> values,
                      const OnRow& on_key) = 0;
  // Lists the key of every row of the root table.
  virtual void list_keys(const JoinedDocument& document, const OnRow& on_key) = 0;
  virtual void wait_until_visible(const std::vector<Xid>& xids) = 0;
};

}  // namespace tidemark
