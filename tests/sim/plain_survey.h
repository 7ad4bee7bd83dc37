#pragma once

#include "sources/source.h"

namespace tidemark::sim {

// A survey that describes tables and reads none.
class PlainSurvey : public Survey {
 public:
  [[nodiscard]] std::vector<std::shared_ptr<const Table>> past_shapes(
      const std::set<TableId>& /*followed*/) const override {
    return {};
  }
  [[nodiscard]] bool can_resume(TableId /*table*/, const std::string& cursor) const override {
    return !cursor.empty();
  }
  [[nodiscard]] bool is_outdated(const std::stop_token& /*stop*/) const override { return false; }
  [[nodiscard]] std::unique_ptr<Snapshot> snapshot(SnapshotRequest /*request*/) const override {
    return nullptr;
  }
  [[nodiscard]] std::unique_ptr<TableReader> reader(TableId /*table*/,
                                                    std::stop_token /*stop*/) const override {
    return nullptr;
  }
  [[nodiscard]] std::unique_ptr<Lookups> lookups(std::stop_token /*stop*/) const override {
    return nullptr;
  }
  [[nodiscard]] std::unique_ptr<RowDeleter> deleter(const std::set<TableId>& /*outboxes*/,
                                                    std::stop_token /*stop*/) const override {
    return nullptr;
  }
  [[nodiscard]] std::unique_ptr<TableAudit> audit(TableId /*table*/,
                                                  std::stop_token /*stop*/) const override {
    return nullptr;
  }
  [[nodiscard]] std::unique_ptr<ChangeReader> unread_changes(
      StreamRequest /*request*/) const override {
    return nullptr;
  }
};

}  // namespace tidemark::sim
