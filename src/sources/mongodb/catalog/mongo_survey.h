#pragma once

#include <atomic>

#include "sources/mongodb/catalog/collections.h"
#include "sources/mongodb/catalog/record.h"
#include "sources/mongodb/stream/change.h"

namespace tidemark::mongodb {

class MongoSurvey final : public Survey {
 public:
  explicit MongoSurvey(std::shared_ptr<const Config> whole)
      : config{std::move(whole)}, selection{*config} {}

  [[nodiscard]] const SourceConfig& source() const { return config->source; }
  // The collection's table, or null unless it is followed.
  [[nodiscard]] const Table* find(std::string_view database_name,
                                  std::string_view collection) const;
  // Whether DDL is of a name that the config asks for.
  [[nodiscard]] bool concerns(const Change& ddl) const;
  [[nodiscard]] bool is_news(const Change& ddl) const {
    return ddl.time.offset() >= recorded.known && concerns(ddl);
  }

  // A read must show all that the stream has given, also on a member that has just been elected.
  void note_reached(Lsn offset) const;
  [[nodiscard]] Lsn reached() const { return std::max(end, Lsn{reached_}); }

  [[nodiscard]] std::vector<std::shared_ptr<const Table>> past_shapes(
      const std::set<TableId>& followed) const override;
  [[nodiscard]] bool can_resume(TableId table, const std::string& cursor) const override;
  [[nodiscard]] bool is_outdated(const std::stop_token& stop) const override;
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
  Collections collections;
  SourceRecord recorded;
  std::vector<Problem> warnings;
  // Where this survey's readers start: at the checkpoint, or at the moment of the survey.
  Checkpoint start;
  // Set when a reader meets DDL that this survey lacks, so that the next survey reads all DDL.
  mutable std::atomic<bool> is_suspect = false;

 private:
  [[nodiscard]] std::shared_ptr<const MongoSurvey> shared() const {
    return std::static_pointer_cast<const MongoSurvey>(shared_from_this());
  }

  mutable std::atomic<std::uint64_t> reached_ = 0;
};

// Whether the followed names have the collections that the record says.
bool matches_record(const Collections& collections, const SourceRecord& record,
                    const Selection& selection);
std::shared_ptr<Table> shape_of(const TableName& name, const KnownName& known);

}  // namespace tidemark::mongodb
