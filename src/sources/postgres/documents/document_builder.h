#pragma once

#include <functional>

#include "os/spool.h"
#include "sources/postgres/documents/document.h"

namespace tidemark::postgres {

// Runs the user's queries, a page of keys at a time. Keys are packed rows.
//
// Each result is set aside whole before any of it is handed on, so a sink that is stuck never keeps
// a query open, and with it a lock that the source's DDL would queue behind.
class DocumentBuilder {
 public:
  // A Read with a document, or a Delete with a key. The row is valid during the call.
  using Output = std::function<void(Op, Row)>;

  DocumentBuilder(Connection& queries, std::filesystem::path scratch_dir)
      : queries_{queries}, scratch_dir_{std::move(scratch_dir)} {}

  // Gives each key's document as it is now, or says that it has none.
  void build(const Document& document, Spool& keys, const Output& out);
  // The root keys that a link's values lead to.
  void follow(const DocumentLink& link, Spool& values,
              const std::function<void(std::string)>& on_key);
  void list_all_keys(const Table& root, const std::function<void(std::string)>& on_key);

 private:
  void build_page(const Document& document, const std::vector<std::string>& keys,
                  const Output& out);
  Result run(const std::string& query, const std::vector<std::string>& parameters,
             const std::function<void(Row)>& on_row);

  Connection& queries_;
  std::filesystem::path scratch_dir_;
};

}  // namespace tidemark::postgres
