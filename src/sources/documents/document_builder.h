#pragma once

#include <functional>

#include "os/spool.h"
#include "sources/documents/document_queries.h"

namespace tidemark {

// Runs the user's queries, a page of keys at a time. Keys are packed rows.
//
// Each result is set aside whole before any of it is handed on, so a sink that is stuck never keeps
// a query open, and with it a lock that the source's DDL would queue behind.
class DocumentBuilder {
 public:
  // A Read with a document, or a Delete with a key. The row is valid during the call.
  using Output = std::function<void(Op, Row)>;

  DocumentBuilder(DocumentQueries& queries, std::filesystem::path scratch_dir)
      : queries_{queries}, scratch_dir_{std::move(scratch_dir)} {}

  // Gives each key's document as it is now, or says that it has none.
  void build(const JoinedDocument& document, Spool& keys, const Output& out);
  // The root keys that a link's values lead to.
  void follow(const DocumentLink& link, Spool& values,
              const std::function<void(std::string)>& on_key);
  void list_all_keys(const JoinedDocument& document,
                     const std::function<void(std::string)>& on_key);

 private:
  void build_page(const JoinedDocument& document, const std::vector<std::string>& keys,
                  const Output& out);

  DocumentQueries& queries_;
  std::filesystem::path scratch_dir_;
};

}  // namespace tidemark
