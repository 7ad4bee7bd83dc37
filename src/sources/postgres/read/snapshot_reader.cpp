#include "sources/postgres/read/snapshot_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/text.h"
#include "core/units.h"
#include "pgwire/copy_text.h"

namespace tidemark::postgres {
namespace {

constexpr std::uint64_t kChunksPerWorker = 32;
constexpr std::uint64_t kSmallestChunk = kMiB;
// Also bounds how long DDL can wait for our lock.
constexpr std::uint64_t kLargestChunk = 32 * kMiB;

struct Extent {
  std::uint64_t bytes = 0;
  std::uint64_t page_size = 0;
  // Reading by page range needs SELECT on the whole table, not only on its columns.
  bool splittable = false;
  Oid filenode = 0;
};

[[noreturn]] void start_over(const TableName& table) {
  throw TableChanged{
      fmt::format("{} was altered, rewritten or truncated during the load, which starts it again",
                  table.text())};
}

// Whether the snapshot shows the tables as they were surveyed.
void require_unaltered(Connection& sql, const Catalog& surveyed,
                       const std::vector<const SourceTable*>& tables) {
  Catalog in_snapshot{sql};
  std::vector<Oid> roots;
  for (const SourceTable* const table : tables) {
    if (in_snapshot.find(table->oid) == nullptr) start_over(table->shape->name);
    roots.push_back(table->oid);
  }
  in_snapshot.read_columns(sql, roots);
  for (const SourceTable* const table : tables) {
    for (const Oid oid : surveyed.tree(table->oid)) {
      const CatalogTable* const seen = in_snapshot.find(oid);
      if (seen == nullptr || *seen != surveyed.at(oid)) start_over(table->shape->name);
    }
  }
}

std::map<Oid, Extent> measure(Connection& sql, const std::vector<Oid>& leaves) {
  // pg_relation_size takes a lock only for the moment.
  std::map<Oid, Extent> extents;
  for (const ResultRow& row :
       sql.query("SELECT oid, coalesce(pg_relation_size(oid), 0), current_setting('block_size'),"
                 "       has_table_privilege(oid, 'SELECT'), relfilenode"
                 "  FROM pg_class WHERE oid = ANY ($1::oid[])",
                 {array_literal(leaves)})) {
    extents[row.oid(0)] = {row.number<std::uint64_t>(1), row.number<std::uint64_t>(2), row.flag(3),
                           row.oid(4)};
  }
  return extents;
}

// For the pages from `first` up to `end`.
void add_chunks(const Chunk& whole, const Extent& extent, std::uint64_t first, std::uint64_t end,
                std::size_t workers, std::vector<Chunk>& out) {
  const std::uint64_t target =
      std::clamp(extent.bytes / (workers * kChunksPerWorker), kSmallestChunk, kLargestChunk);
  const std::uint64_t page_size = std::max<std::uint64_t>(extent.page_size, 1);
  const std::uint64_t pages = std::clamp(extent.bytes / page_size, first, end) - first;
  const std::uint64_t count =
      extent.splittable ? std::max<std::uint64_t>(1, ((pages * page_size) + target - 1) / target)
                        : 1;
  for (std::uint64_t i = 0; i < count; ++i) {
    Chunk& chunk = out.emplace_back(whole);
    chunk.first_page = first + (pages * i / count);
    chunk.end_page = i + 1 < count ? first + (pages * (i + 1) / count) : end;
    chunk.bytes = pages * page_size / count;
  }
}

std::string conditions_of(const Chunk& chunk) {
  std::vector<std::string> conditions;
  if (chunk.first_page > 0) conditions.push_back(fmt::format("ctid >= '({},0)'", chunk.first_page));
  if (chunk.end_page != PagesRead::kEnd)
    conditions.push_back(fmt::format("ctid < '({},0)'", chunk.end_page));
  if (!chunk.leaf->row_filter.empty()) conditions.push_back('(' + chunk.leaf->row_filter + ')');
  return conditions.empty() ? "" : " WHERE " + join(conditions, " AND ");
}

}  // namespace

SnapshotReader::SnapshotReader(const Endpoint& endpoint, const std::optional<std::string>& snapshot,
                               const Catalog& catalog, std::stop_token stop)
    : sql_{endpoint, Connection::Mode::Sql, std::move(stop)}, catalog_{catalog} {
  sql_.query(snapshot ? "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" : "BEGIN READ ONLY");
  try {
    if (snapshot) sql_.query(fmt::format("SET TRANSACTION SNAPSHOT {}", quote_literal(*snapshot)));
  } catch (const SqlError& error) {
    throw RetryError{fmt::format("the load's snapshot is gone: {}", error.message())};
  }
  sql_.query("SAVEPOINT chunk");
}

std::vector<Chunk> SnapshotReader::plan(const std::vector<const SourceTable*>& tables,
                                        std::size_t workers, const Done& done) {
  require_unaltered(sql_, catalog_, tables);
  std::vector<Oid> leaves;
  for (const SourceTable* const table : tables) {
    for (const SourceTable::Leaf& leaf : table->leaves) leaves.push_back(leaf.oid);
  }
  std::map<Oid, Extent> extents = measure(sql_, leaves);

  std::vector<Chunk> chunks;
  for (const SourceTable* const table : tables) {
    for (const SourceTable::Leaf& leaf : table->leaves) {
      const Extent& extent = extents[leaf.oid];
      const auto entry = done.find({table->shape->id, leaf.oid});
      PagesRead read = entry == done.end() ? PagesRead{extent.filenode} : entry->second;
      if (read.filenode != extent.filenode) start_over(table->shape->name);
      read.ranges.emplace(PagesRead::kEnd, PagesRead::kEnd);
      std::uint64_t first = 0;
      for (const auto& [next, after] : read.ranges) {
        if (first < next)
          add_chunks({table, &leaf, extent.filenode}, extent, first, next, workers, chunks);
        first = after;
      }
    }
  }
  return chunks;
}

void SnapshotReader::read(const Chunk& chunk, const std::function<void(Row)>& on_row) {
  const CatalogTable& leaf = catalog_.at(chunk.leaf->oid);
  const Table& shape = chunk.table->scanned();
  std::vector<std::string> names;
  names.reserve(shape.columns.size());
  for (const Column& column : shape.columns) names.push_back(quote_identifier(column.name));
  const std::string columns = join(names);

  try {
    lock_and_check(leaf, shape, columns);
  } catch (const TableChanged&) {
    sql_.query("ROLLBACK TO chunk");
    throw;
  }
  copy_from_source(
      sql_, fmt::format("SELECT {} FROM ONLY {}{}", columns, leaf.name.sql(), conditions_of(chunk)),
      shape.columns.size(), kLongestSilence, on_row);
  sql_.query("ROLLBACK TO chunk");
}

void SnapshotReader::lock_and_check(const CatalogTable& leaf, const Table& shape,
                                    const std::string& columns) {
  try {
    // Takes the lock, and tells which table and columns the names mean now.
    const Result named =
        sql_.query(fmt::format("SELECT {} FROM ONLY {} LIMIT 0", columns, leaf.name.sql()));
    for (std::size_t i = 0; i < shape.columns.size(); ++i) {
      const auto expected =
          std::ranges::find(leaf.columns, shape.columns[i].name, &CatalogColumn::name);
      const Result::Origin origin = named.origin(static_cast<int>(i));
      if (expected == leaf.columns.end() || origin.table != leaf.oid ||
          origin.column != expected->number) {
        start_over(leaf.name);
      }
    }
  } catch (const SqlError& error) {
    if (error.sqlstate() != kUndefinedTable && error.sqlstate() != kUndefinedColumn) throw;
    start_over(leaf.name);
  }
  // pg_class is read as of the snapshot, and the function as of now.
  if (sql_.query("SELECT FROM pg_class WHERE oid = $1 AND relfilenode = pg_relation_filenode(oid)",
                 {std::to_string(leaf.oid)})
          .empty()) {
    start_over(leaf.name);
  }
}

}  // namespace tidemark::postgres
