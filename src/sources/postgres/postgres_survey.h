#pragma once

#include "sources/postgres/catalog/source_schema.h"
#include "sources/postgres/catalog/table_facts.h"
#include "sources/postgres/catalog/testimony.h"
#include "sources/postgres/gaps.h"
#include "sources/postgres/visibility.h"

namespace tidemark::postgres {

class PostgresSurvey final : public Survey {
 public:
  // `sql` must still be in the snapshot that the schema was read in. `has_published` says that
  // the publication was changed after the memory was saved.
  PostgresSurvey(std::shared_ptr<const Config> config, SourceSchema schema, Connection& sql,
                 const SourceMemory& memory, const Testimony& testimony = {},
                 bool has_published = false);

  // Fills in Survey::gap and the fields after it. Call outside the schema's snapshot. `restore` is
  // the result of find_restore().
  void add_stream(const StreamFacts& facts, const SourceMemory& memory,
                  const std::optional<std::string>& restore);

  [[nodiscard]] const Config& config() const { return *config_; }
  [[nodiscard]] const Endpoint& endpoint() const { return config_->source.endpoint; }
  [[nodiscard]] const SourceSchema& schema() const { return schema_; }
  [[nodiscard]] const StreamFacts& stream() const { return stream_; }
  // See StreamRecord.
  [[nodiscard]] Lsn upgraded_at() const { return now_.upgraded_at; }
  [[nodiscard]] const std::set<Lsn>& restarts() const { return now_.restarts; }
  // By table id.
  [[nodiscard]] const std::vector<TableLayout>& layouts() const { return layouts_; }
  // Whether the catalog was read after that transaction.
  [[nodiscard]] bool shows(Xid xid, Lsn commit) const {
    return commit < noticed_ && visibility_.shows(xid);
  }
  [[nodiscard]] const TableChangeCheck& tables_changed() const { return tables_changed_; }
  [[nodiscard]] std::shared_ptr<const PostgresSurvey> shared() const {
    return std::static_pointer_cast<const PostgresSurvey>(shared_from_this());
  }

  [[nodiscard]] std::vector<std::shared_ptr<const Table>> past_shapes(
      const std::set<TableId>& followed) const override;
  [[nodiscard]] std::set<std::string> inputs_of(const Table& table,
                                                const Column& column) const override;
  [[nodiscard]] bool can_resume(TableId table, const std::string& cursor) const override;
  [[nodiscard]] bool is_outdated(const std::stop_token& stop) const override;
  [[nodiscard]] std::optional<Drift> account_for(Lsn commit,
                                                 const std::stop_token& stop) const override;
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

 private:
  [[nodiscard]] const StreamRecord* comparable_record(bool is_upgraded) const;
  void describe_tables(Connection& sql, bool is_upgraded, const Testimony& testimony);
  void add_clues(Connection& sql, const StreamRecord* before, const Testimony& testimony,
                 std::vector<LayoutReading>& readings);
  void note_mending(const std::optional<Drift>& drift, TableLayout& layout) const;
  void add_namesakes(const Testimony& testimony, Lsn oldest_needed);
  void describe_documents(const StreamRecord* before);
  void find_dropped(const std::map<Oid, TableName>& earlier_names);
  void doubt_all_tables();
  void keep_known_listings(bool is_upgraded, bool are_all_renumbered);

  std::shared_ptr<const Config> config_;
  SourceSchema schema_;
  TableChangeCheck tables_changed_;
  std::optional<StreamRecord> before_;
  StreamRecord now_;
  Visibility visibility_;
  // Beyond every commit that the catalog showed.
  Lsn noticed_;
  // By table id. A document has its root's leaves.
  std::vector<TableLayout> layouts_;
  StreamFacts stream_;
};

}  // namespace tidemark::postgres
