#pragma once

#include <map>
#include <set>
#include <vector>

#include "format/debezium/row_writer.h"
#include "format/debezium/side_records.h"
#include "format/outbox_records.h"

namespace tidemark::debezium {

// Decides which records an event gives, in the formats `debezium` and `row`.
class Encoder final : public RecordEncoder {
 public:
  explicit Encoder(const RecordContext& context);

  void encode(const Event& event, std::string_view route, SourceRows& source,
              RecordOutput& out) override;
  void heartbeat(RecordOutput& out) override;

 private:
  TablePlan& plan_for(const Event& event);
  std::string_view snapshot_marker(const Event& event);
  void encode_change(Provenance from, SourceRows& source, RecordOutput& out);
  // The new row, with unchanged TOAST values read from the source where needed. Nothing if the row
  // should be left out, because it has gone and a later event says so.
  std::optional<Row> filled_row(const Event& event, const TablePlan& plan, bool under_new_key,
                                SourceRows& source) const;
  void add_other_key_header(std::string_view name, TablePlan& plan, Row row,
                            const Provenance& from);
  void add(TablePlan& plan, Change change, RecordOutput& out);
  void add_unwrapped(TablePlan& plan, const Change& change, Record record, RecordOutput& out);

  const RecordContext& context_;
  const RecordOptions& options_;
  SideRecords side_;
  OutboxRecords outbox_;
  std::map<TableId, TablePlan> plans_;
  std::set<TableId> tables_loaded_;
  std::map<TableId, TableName> outbox_tables_;

  std::vector<RecordHeader> context_headers_;
  std::vector<Buffer> encoded_context_;
  std::vector<RecordHeader> headers_;
  // The route of the change that is being encoded. Empty for its table's own topic.
  std::string_view route_;
  std::vector<Buffer> header_values_;
  Buffer other_key_;
  Buffer key_;
  Buffer value_;
  Buffer scratch_;
};

}  // namespace tidemark::debezium
