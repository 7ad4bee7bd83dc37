#include "tools/temporary_stream.h"

#include "os/process.h"

namespace tidemark {

void stream_temporary_slot(const Config& config, SourceSchema& schema,
                           postgres::Connection replication, SinkLane lane,
                           Streamer::Options options) {
  RetryPolicy retry{config.retry, random_seed()};
  Fanout fanout{config, {std::move(lane)}, {}, {}, retry};
  const SourceWatch watch{
      {config.source.endpoint, schema.publication.name, schema.publication_fingerprint},
      fanout.mailbox()};
  // Streaming may call for reading a transaction again, and this slot dies with its connection.
  postgres::ReplicationStream stream{std::move(replication),
                                     {options.slot, schema.publication.name, false}};
  options.record = [](Lsn) {};
  Streamer streamer{stream, std::move(options), {config, schema, fanout, watch, retry}};
  if (streamer.run() != StreamEnd::Done) throw RetryError{"the publication was changed"};
}

}  // namespace tidemark
