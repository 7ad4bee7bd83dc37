#include "cli/init/sink_hints.h"

#include <algorithm>
#include <array>

#include "core/error.h"

namespace tidemark::init {
namespace {

constexpr std::string_view kStdoutHints = R"(# The other formats are debezium, row and keys.
#format = "json"
# Add an event for each begin and commit.
#transaction_events = true
)";

constexpr std::string_view kFileHints = R"(# The other formats are debezium, row and keys.
#format = "json"
# Without one of these, the directory grows for ever.
#retention_age = "7d"
#retention_size = "100GiB"
)";

constexpr std::string_view kKafkaHints = R"(# The other formats are debezium, row and keys.
#format = "json"
#topic = "{prefix}.{schema}.{table}"
# For the topics that Tidemark creates.
#topics = { partitions = 6, replication = 3, compact = true }
# Write in Kafka transactions, so that a read_committed consumer sees no repeats.
#exactly_once = true
# TLS and SASL are set by librdkafka's properties.
#properties."security.protocol" = "sasl_ssl"
#properties."sasl.mechanism" = "PLAIN"
#properties."sasl.username" = "tidemark"
#properties."sasl.password" = "${KAFKA_PASSWORD}"
)";

constexpr std::string_view kRabbitMqHints = R"(#exchange = "amq.topic"
#routing_key = "{prefix}.{schema}.{table}"
# The other formats are debezium, row and keys.
#format = "json"
)";

constexpr std::string_view kRedisHints =
    R"(# "invalidate" only deletes a changed row's key, and "stream" appends events to streams.
#mode = "cache"
#key = "{table}:{key}"
# A row is a hash, or with "json" one string.
#value = "hash"
#ttl = "24h"
)";

constexpr std::string_view kPostgresHints =
    R"(# Follow the source's DDL also in tables that this sink did not create.
#alter_tables = true
# Set a row that the destination refuses aside, instead of stopping this sink.
#on_reject = "dead_letter"
)";

constexpr std::string_view kSearchHints = R"(#index = "{table}"
# For the indexes that Tidemark creates.
#index_settings = { number_of_shards = 1, number_of_replicas = 1 }
# Set a row that the server refuses aside, instead of stopping this sink.
#on_reject = "dead_letter"
)";

constexpr std::string_view kWebhookHints =
    R"(# Sign each request as Standard Webhooks specifies. The secret is whsec_ and base64.
#secret = "${WEBHOOK_SECRET}"
#headers = { Authorization = "Bearer ${WEBHOOK_TOKEN}" }
#max_records = 500
)";

constexpr std::string_view kFelderaHints =
    R"(# The pipeline must be running, with the tables that `tidemark feldera-sql` prints.
#token = "${FELDERA_TOKEN}"
# Turn this off if anything else writes to the pipeline.
#transactions = true
)";

constexpr std::string_view kSearchSummary = "Keeps each table as an index.";

constexpr std::array kAllHints{
    SinkHints{"stdout", "Prints each change as a line of JSON.", "sinks", kStdoutHints},
    SinkHints{"file", "Appends each change to files of JSON lines, exactly once.", "sinks",
              kFileHints},
    SinkHints{"kafka", "Publishes each change to its table's topic.", "kafka", kKafkaHints},
    SinkHints{"rabbitmq", "Publishes each change to an exchange.", "rabbitmq", kRabbitMqHints},
    SinkHints{"redis", "Keeps each row under its key.", "redis", kRedisHints, true},
    SinkHints{"postgres", "Keeps a copy of each table.", "postgres", kPostgresHints},
    SinkHints{"opensearch", kSearchSummary, "search", kSearchHints, true, true},
    SinkHints{"elasticsearch", kSearchSummary, "search", kSearchHints, true, true},
    SinkHints{"webhook", "Posts changes as JSON arrays.", "webhook", kWebhookHints},
    SinkHints{"feldera", "Keeps a Feldera pipeline's input tables equal to the source's.",
              "feldera", kFelderaHints, true, true},
};

}  // namespace

const SinkHints& hints_for(std::string_view kind) {
  const auto* const found = std::ranges::find(kAllHints, kind, &SinkHints::kind);
  ensure(found != kAllHints.end(), "each kind of sink has hints");
  return *found;
}

}  // namespace tidemark::init
