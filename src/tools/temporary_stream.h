#pragma once

#include "pipeline/streamer.h"

namespace tidemark {

// Streams to one lane from the temporary slot that `options` name and `replication` holds, with no
// state and no second attempt. Throws RetryError if the publication changes.
void stream_temporary_slot(const Config& config, SourceSchema& schema,
                           postgres::Connection replication, SinkLane lane,
                           Streamer::Options options);

}  // namespace tidemark
