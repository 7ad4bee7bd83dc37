#include "sources/postgres/read/chunk_rows.h"

#include "core/packed_row.h"
#include "sources/documents/document_builder.h"
#include "sources/postgres/documents/postgres_queries.h"
#include "sources/postgres/server.h"

namespace tidemark::postgres {

// Only a document's keys come from the snapshot, in which a joined table that has been rewritten
// since would read as empty. A document may always be newer than its place in the stream.
void read_chunk_rows(const Config& config, const SourceSchema& schema, SnapshotReader& reader,
                     const Chunk& chunk, const std::stop_token& stop,
                     const std::function<void(Row)>& on_row) {
  if (!chunk.table->is_document()) {
    reader.read(chunk, on_row);
    return;
  }
  Spool keys{config.source.spill_dir};
  reader.read(chunk, [&](Row key) { keys.add(pack(key)); });
  PostgresQueries queries{config.source.endpoint, stop};
  wait_until_snapshot_visible(queries.connection(), reader.snapshot(), stop);
  const Document& document = *document_of(schema, chunk.table->shape->id);
  DocumentBuilder{queries, config.source.spill_dir}.build(document, keys, [&](Op op, Row row) {
    if (op == Op::Read) on_row(row);
  });
}

}  // namespace tidemark::postgres
