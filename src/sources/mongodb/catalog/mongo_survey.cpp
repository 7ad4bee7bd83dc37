#include "sources/mongodb/catalog/mongo_survey.h"

#include <algorithm>

#include "core/text.h"
#include "sources/mongodb/read/collection_ranges.h"
#include "sources/mongodb/read/live_reads.h"
#include "sources/mongodb/stream/stream_reader.h"

namespace tidemark::mongodb {

std::shared_ptr<Table> shape_of(const TableName& name, const KnownName& known) {
  static const auto text =
      std::make_shared<const Type>(Type{.name = "text", .standard_name = "text"});
  static const auto bson = std::make_shared<const Type>(Type{.kind = TypeKind::Json,
                                                             .name = "jsonb",
                                                             .standard_name = "jsonb",
                                                             .source_name = std::string{kBson}});
  auto shape = std::make_shared<Table>();
  shape->name = name;
  shape->relation = known.relation;
  shape->dialect = Dialect::MongoDb;
  shape->columns = {{.name = "_id", .type = text, .nullable = false, .number = 1},
                    {.name = "document", .type = bson, .number = 2}};
  shape->key = shape->declared_key = {0};
  shape->logs_whole_rows = known.has_images;
  return shape;
}

bool matches_record(const Collections& collections, const SourceRecord& record,
                    const Selection& selection) {
  std::map<TableName, std::pair<std::string, bool>> now;
  std::map<TableName, std::pair<std::string, bool>> then;
  for (const auto& [name, collection] : collections) {
    if (selection.includes(name) && !collection.uuid.empty())
      now[name] = {hex(collection.uuid), collection.has_images};
  }
  for (const auto& [name, known] : record.names) {
    if (selection.includes(name) && !known.uuid.empty())
      then[name] = {known.uuid, known.has_images};
  }
  return now == then;
}

// The tables are in the order of their names.
const Table* MongoSurvey::find(std::string_view database_name, std::string_view collection) const {
  const auto name_of = [](const SurveyedTable& table) {
    return std::pair<std::string_view, std::string_view>{table.shape->name.schema,
                                                         table.shape->name.table};
  };
  const std::pair wanted{database_name, collection};
  const auto found = std::ranges::lower_bound(tables, wanted, {}, name_of);
  return found != tables.end() && name_of(*found) == wanted ? found->shape.get() : nullptr;
}

bool MongoSurvey::concerns(const Change& ddl) const {
  return selection.includes(ddl.name()) ||
         (ddl.kind == Change::Kind::Rename && selection.includes(ddl.new_name()));
}

void MongoSurvey::note_reached(Lsn offset) const {
  if (offset.offset() > reached_) reached_ = offset.offset();
}

// A rule may go on naming a collection that has been renamed.
std::vector<std::shared_ptr<const Table>> MongoSurvey::past_shapes(
    const std::set<TableId>& /*followed*/) const {
  std::vector<std::shared_ptr<const Table>> shapes;
  for (const auto& [name, known] : recorded.names) {
    if (known.earlier_names.empty()) continue;
    const std::shared_ptr<Table> shape = shape_of(name, known);
    shape->other_names = known.earlier_names;
    shapes.push_back(shape);
  }
  return shapes;
}

bool MongoSurvey::can_resume(TableId /*table*/, const std::string& cursor) const {
  return !cursor.empty();
}

bool MongoSurvey::is_outdated(const std::stop_token& stop) const {
  Connection connection{source().endpoint, stop};
  return !matches_record(list_collections(connection, selection.database()), recorded, selection);
}

std::vector<std::string> MongoSurvey::open_writers(const std::stop_token& /*stop*/) const {
  throw UsageError{"cutover is for a source that has tables, and this one is MongoDB",
                   "stop the writers, and run `tidemark wait` and `tidemark verify`"};
}

std::unique_ptr<Snapshot> MongoSurvey::snapshot(SnapshotRequest request) const {
  return make_ranged_snapshot(make_collection_ranges(shared()), *this, *config, std::move(request));
}

std::unique_ptr<TableReader> MongoSurvey::reader(TableId table, std::stop_token stop) const {
  return make_table_reader(shared(), table, std::move(stop));
}

std::unique_ptr<Lookups> MongoSurvey::lookups(std::stop_token stop) const {
  return make_lookups(shared(), std::move(stop));
}

std::unique_ptr<RowDeleter> MongoSurvey::deleter(const std::set<TableId>& outboxes,
                                                 std::stop_token stop) const {
  return make_row_deleter(shared(), outboxes, std::move(stop));
}

std::unique_ptr<TableAudit> MongoSurvey::audit(TableId table, std::stop_token stop) const {
  return make_table_audit(shared(), table, std::move(stop));
}

std::unique_ptr<ChangeReader> MongoSurvey::unread_changes(StreamRequest request) const {
  if (gap) throw GapError{*gap};
  return std::make_unique<StreamReader>(shared(), request, StreamReader::Purpose::Verify);
}

}  // namespace tidemark::mongodb
