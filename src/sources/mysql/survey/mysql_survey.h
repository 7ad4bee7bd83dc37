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
  // Of the query's result, to notice that they have changed.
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
  // Its connection was unbroken until just now.
  bool is_fresh = false;
  std::map<Oid, Suspicion> suspicions;
  // By that name. Logs are owed their changes.
  std::map<TableName, Stranger> strangers;
  // No other name is entered there.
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
  // For a document, its root.
  [[nodiscard]] const CatalogTable& table_read_for(TableId table) const;
  // Null if it is a table.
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
  std::vector<Document> documents;
  std::vector<Problem> warnings;
  // By the table that is changed first.
  std::multimap<TableName, Watch> watches;
  // Where its readers start: at the checkpoint, or at the survey itself.
  Bookmark start;
  // A read has found a table to be otherwise, which the binlog may not say.
  mutable std::atomic<bool> is_suspect = false;

 private:
  [[nodiscard]] std::shared_ptr<const MySqlSurvey> shared() const {
    return std::static_pointer_cast<const MySqlSurvey>(shared_from_this());
  }
};

}  // namespace tidemark::mysql
