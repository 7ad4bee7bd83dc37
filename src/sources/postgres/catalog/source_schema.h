#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "config/config.h"
#include "sources/postgres/catalog/column_tracker.h"
#include "sources/postgres/catalog/layout_reader.h"
#include "sources/postgres/catalog/possible_parents.h"
#include "sources/postgres/catalog/publish.h"
#include "sources/postgres/catalog/source_table.h"
#include "sources/postgres/documents/document.h"
#include "sources/postgres/server.h"
#include "sources/postgres/stream_record.h"

namespace tidemark::postgres {

// What start-up learns about the source's tables, and keeps after its connections are closed.
struct SourceSchema {
  Catalog catalog;
  TypeCatalog types;
  std::vector<SourceTable> tables;
  Publication publication;
  std::string publication_fingerprint;
  std::string database;
  DatabaseId id;
  std::vector<Document> documents;
  // The value of server_encoding.
  std::string encoding;
  ColumnTracker columns;
  // The publication as it was found, and what is asked of it. Until `is_published`, `publication`
  // is what it would become.
  std::optional<Publication> existing;
  PublishRequest request;
  bool is_published = false;
  // The publication has changed owner since the last record, and nothing else of it differs.
  bool has_new_owner = false;
  // See gone_tables.h. Their ids follow those of `tables`.
  std::vector<std::pair<SourceTable, TableLayout>> gone;
  // Each recorded table whose name another has taken, as the record has it.
  std::vector<std::shared_ptr<const Table>> replaced;
  // See unfollowed.h.
  std::vector<Oid> unfollowed;
  std::vector<TableProblem> problems;
  std::map<TableName, StreamRecord::WorkingDocument> working_documents;
  PossibleParents possible_parents;
  KeyFindings key_findings;
};

// What the publication would be with all the tables of the request.
Publication planned_publication(const SourceConfig& source, const SourceSchema& schema);

// The document with that id, or null if the id is a table's.
const Document* document_of(const SourceSchema& schema, TableId table);

// Runs a step, and may swallow its error.
using StepGuard = std::function<void(const std::function<void()>&)>;
void unguarded(const std::function<void()>& step);
// Called in the snapshot of the catalog that the schema was read in.
using SchemaTaker = std::function<void(SourceSchema)>;

// The schema as `run` would make it, found without changing anything. Each table is described
// inside `guard`, and is left out if that swallows its error.
void preview_schema(const Config& config, Connection& sql, const SourceMemory& memory,
                    const std::stop_token& stop, const StepGuard& guard, const SchemaTaker& take);

// Why publishing would fail, found without doing it.
std::vector<Problem> publishing_obstacles(Connection& sql, const SourceSchema& schema);

// The connections of start-up. No call leaves a transaction open or a lock held, so the caller may
// wait for sinks in between.
class SourceSetup {
 public:
  // Connects, and checks the server.
  SourceSetup(const Config& config, const std::stop_token& stop);

  [[nodiscard]] Connection& sql() { return sql_; }
  [[nodiscard]] Connection& replication() { return replication_; }

  // From now on, a publication that does not exist yet stands in for the one that the config names.
  void use_own_publication(std::string name, std::string owner);
  // Whether the publication holds the tables, as the config asks for them.
  bool is_published(const SourceMemory& memory);
  // Changes nothing, and refuses what could not be published.
  void describe(const SourceMemory& memory, const SchemaTaker& take);
  // Makes the publication what describe() said that it would become. Throws RetryError while a
  // table is locked.
  void publish(const SourceMemory& memory);
  // Takes the tables that are not followed out of our own publication, where they could fail the
  // application's writes. False if there are none, or if that must wait for the next survey.
  bool prune(const SourceSchema& schema);

 private:
  const Config& config_;
  std::stop_token stop_;
  Connection sql_;
  Connection replication_;
  // The publication's name, and the slot that its comment names as its owner.
  std::string name_;
  std::string owner_;
};

}  // namespace tidemark::postgres
