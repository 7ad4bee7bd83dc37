#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "pipeline/config.h"
#include "pipeline/documents/document.h"
#include "postgres/layout_reader.h"
#include "postgres/server.h"
#include "postgres/source_table.h"

namespace tidemark {

// What start-up learns about the source's tables, and keeps after its connections are closed.
struct SourceSchema {
  postgres::Catalog catalog;
  postgres::TypeCatalog types;
  std::vector<postgres::SourceTable> tables;
  postgres::Publication publication;
  std::string publication_fingerprint;
  std::string database;
  DatabaseId id;
  std::vector<Document> documents;
};

// Null for a table.
const Document* document_of(const SourceSchema& schema, TableId table);
// The columns of a table or document by which its rows are looked up in the source, in that order.
const std::vector<std::size_t>& source_key_of(const SourceSchema& schema, TableId table);

// The schema as `run` would make it, found without changing anything. Each table is described
// inside `guard`, and is left out if that swallows its error.
using StepGuard = std::function<void(const std::function<void()>&)>;
SourceSchema preview_schema(
    const Config& config, const std::stop_token& stop,
    const StepGuard& guard = [](const auto& step) { step(); });

// The connections of start-up. Changes to the publication stay in one transaction until commit(),
// so a start that is refused for any reason leaves nothing behind.
class SourceSetup {
 public:
  // Connects, checks the server, and finds the tables.
  SourceSetup(const Config& config, const std::stop_token& stop);

  [[nodiscard]] postgres::Connection& sql() { return sql_; }
  [[nodiscard]] postgres::Connection& replication() { return replication_; }
  // The publication that the config names, as it was found.
  [[nodiscard]] const std::optional<postgres::Publication>& existing() const { return existing_; }
  [[nodiscard]] bool existing_covers_tables() const;

  // Call one of these, once.
  SourceSchema publish(const std::string& publication, const std::string& owner);
  SourceSchema use_existing();

  void commit() { sql_.query("COMMIT"); }

 private:
  SourceSchema describe(postgres::Publication publication);

  const Config& config_;
  const SourceConfig& source_;
  std::stop_token stop_;
  postgres::Connection sql_;
  postgres::Connection replication_;
  postgres::Catalog catalog_;
  std::optional<postgres::Publication> existing_;
  std::vector<Oid> tables_;
};

}  // namespace tidemark
