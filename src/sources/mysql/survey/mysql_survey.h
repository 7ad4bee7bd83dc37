#pragma once

#include <atomic>

#include "sources/documents/joined_document.h"
#include "sources/mysql/catalog/bystanders.h"
#include "sources/mysql/catalog/cascades.h"
#include "sources/mysql/catalog/selection.h"
#include "sources/mysql/client/server.h"
#include "sources/mysql/position/record.h"
#include "sources/mysql/values/charsets.h"

namespace tidemark::mysql {

struct Document : JoinedDocument {
  // The fields of the query's result, to notice that they have changed.
  std::vector<Field> fields;
  std::vector<ColumnType> types;
};

// What one process's readers have seen, for its next survey. One thread at a time.
struct Testimony {
  struct Suspicion {
    Lsn commit;
    Drift drift;
  };

  // A table that no survey has found under the name that it had at that commit.
  struct Stranger {
    Lsn commit;
    Oid relation = 0;
    std::vector<std::string> columns;
    std::vector<std::size_t> key;
  };

  // The reader has stopped before something that the survey did not know of.
  bool has_met_news = false;
  // The reader's connection was unbroken until just now, so the next survey need not check for a
  // gap.
  bool is_fresh = false;
  std::map<Oid, Suspicion> suspicions;
  // Keyed by the name at that commit. Log sinks must still get these tables' changes.
  std::map<TableName, Stranger> strangers;
  // Only these names are entered in `strangers`.
  LoggedNames logged_names;
};

class MySqlSurvey final : public Survey {
 public:
  // The stream's changes to one table that may have changed another's rows.
  struct Watch {
    TableId child = 0;
    Cascade cascade;
  };

  MySqlSurvey(std::shared_ptr<const Config> whole, Server facts)
      : config{std::move(whole)}, selection{*config}, server{std::move(facts)} {}

  [[nodiscard]] const SourceConfig& source() const { return config->source; }
  // The catalog's entry for the table, or for a document, for its root.
  [[nodiscard]] const CatalogTable& table_read_for(TableId table) const;
  // The document with that id, or null if the id is a table's.
  [[nodiscard]] const Document* document(TableId table) const;
  [[nodiscard]] bool has_changed(Connection& sql) const;

  [[nodiscard]] std::vector<std::shared_ptr<const Table>> past_shapes(
      const std::set<TableId>& followed) const override;
  [[nodiscard]] std::set<std::string> inputs_of(const Table& table,
                                                const Column& column) const override;
  [[nodiscard]] bool can_resume(TableId table, const std::string& cursor) const override;
  [[nodiscard]] bool is_outdated(const std::stop_token& stop) const override;
  [[nodiscard]] Definitions definitions(Definitions::Scope scope,
                                        const std::stop_token& stop) const override;
  [[nodiscard]] std::vector<std::string> open_writers(const std::stop_token& stop) const override;
  [[nodiscard]] std::unique_ptr<Snapshot> snapshot(SnapshotRequest request) const override;
  [[nodiscard]] std::unique_ptr<TableReader> reader(TableId table,
                                                    std::stop_token stop) const override;
  [[nodiscard]] std::unique_ptr<Lookups> lookups(std::stop_token stop) const override;
  [[nodiscard]] std::unique_ptr<RowDeleter> deleter(const std::set<TableId>& outboxes,
                                                    std::stop_token stop) const override;
  [[nodiscard]] std::unique_ptr<TableAudit> audit(TableId table,
                                                  std::stop_token stop) const override;
  [[nodiscard]] std::unique_ptr<ChangeReader> unread_changes(StreamRequest request) const override;

  std::shared_ptr<const Config> config;
  Selection selection;
  Server server;
  std::shared_ptr<Charsets> charsets;
  // The tables that the config means, and their ancestors by foreign keys.
  std::map<TableName, CatalogTable> catalog;
  Bystanders bystanders;
  SourceRecord recorded;
  // Each followed table whose name another has taken since the last record.
  std::vector<std::shared_ptr<const Table>> replaced;
  std::vector<Document> documents;
  std::vector<Problem> warnings;
  // By the table that is changed first.
  std::multimap<TableName, Watch> watches;
  // Where this survey's readers start: at the checkpoint, or at the moment of the survey.
  Bookmark start;
  // Set when a read finds a table altered, which the binlog may not show.
  mutable std::atomic<bool> is_suspect = false;

 private:
  [[nodiscard]] std::shared_ptr<const MySqlSurvey> shared() const {
    return std::static_pointer_cast<const MySqlSurvey>(shared_from_this());
  }
};

}  // namespace tidemark::mysql
