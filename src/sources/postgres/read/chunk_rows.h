#pragma once

#include <functional>

#include "config/config.h"
#include "sources/postgres/catalog/source_schema.h"
#include "sources/postgres/read/snapshot_reader.h"

namespace tidemark::postgres {

// A chunk's rows, or for a document, the documents of those rows.
void read_chunk_rows(const Config& config, const SourceSchema& schema, SnapshotReader& reader,
                     const Chunk& chunk, const std::stop_token& stop,
                     const std::function<void(Row)>& on_row);

}  // namespace tidemark::postgres
