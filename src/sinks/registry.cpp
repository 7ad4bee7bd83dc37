#include "sinks/registry.h"

#include <algorithm>
#include <array>
#include <span>

#include "core/text.h"
#include "sinks/feldera/feldera_sink.h"
#include "sinks/file/file_sink.h"
#include "sinks/kafka/kafka_sink.h"
#include "sinks/postgres/postgres_sink.h"
#include "sinks/rabbitmq/rabbitmq_sink.h"
#include "sinks/records/record_settings.h"
#include "sinks/redis/redis_sink.h"
#include "sinks/search/search_sink.h"
#include "sinks/stdout/stdout_sink.h"
#include "sinks/webhook/webhook_sink.h"

namespace tidemark {
namespace {

struct SinkType {
  std::string_view kind;
  std::string_view url_prefix;
  std::string_view example;
  std::span<const std::string_view> keys;
  bool takes_format;
  std::unique_ptr<Sink> (*make)(const Setting& url, const Setting& section);
};

constexpr std::array kSinkTypes{
    SinkType{"stdout", "stdout:", "stdout:", kStdoutSinkKeys, true, make_stdout_sink},
    SinkType{"file", "file:", "file:DIR", kFileSinkKeys, true, make_file_sink},
    SinkType{"feldera", "feldera+", "feldera+http://HOST:PORT/PIPELINE", kFelderaSinkKeys, false,
             make_feldera_sink},
    SinkType{"kafka", "kafka:", "kafka://HOST:PORT", kKafkaSinkKeys, true, make_kafka_sink},
    SinkType{"rabbitmq", "amqp", "amqp://HOST:PORT/VHOST", kRabbitMqSinkKeys, true,
             make_rabbitmq_sink},
    SinkType{"redis", "redis", "redis://HOST:PORT", kRedisSinkKeys, true, make_redis_sink},
    SinkType{"postgres", "postgres", "postgres://HOST/DATABASE", kPostgresSinkKeys, false,
             make_postgres_sink},
    SinkType{"opensearch", "opensearch+", "opensearch+http://HOST:PORT", kSearchSinkKeys, false,
             make_search_sink},
    SinkType{"elasticsearch", "elasticsearch+", "elasticsearch+http://HOST:PORT", kSearchSinkKeys,
             false, make_search_sink},
    SinkType{"webhook", "http", "https://HOST/PATH", kWebhookSinkKeys, true, make_webhook_sink},
};

const SinkType* find_type(std::string_view url) {
  const auto* const found = std::ranges::find_if(
      kSinkTypes, [url](const SinkType& type) { return url.starts_with(type.url_prefix); });
  return found == kSinkTypes.end() ? nullptr : found;
}

}  // namespace

std::unique_ptr<Sink> make_sink(const Setting& section) {
  const Setting* const url = section.find("url");
  const SinkType* const type = url == nullptr ? nullptr : find_type(url->string());

  std::vector<std::string_view> keys{
      "url",      "tables",           "rename",           "shape",     "shared",
      "messages", "include_messages", "exclude_messages", "on_reject", "dead_letter_file"};
  if (type == nullptr || type->takes_format)
    keys.insert(keys.end(), kRecordKeys.begin(), kRecordKeys.end());
  std::vector<std::string> examples;
  for (const SinkType& candidate : kSinkTypes) {
    examples.emplace_back(candidate.example);
    if (type != nullptr && type != &candidate) continue;
    for (const std::string_view key : candidate.keys) {
      if (std::ranges::find(keys, key) == keys.end()) keys.push_back(key);
    }
  }
  const std::string fix = "write one of " + join(examples, "  ");
  if (url != nullptr && type == nullptr) url->reject("names no known kind of sink", fix);
  section.allow_only(keys);
  if (url == nullptr) section.reject("has no url", fix);
  return type->make(*url, section);
}

bool takes_format(const Setting& section) {
  const Setting* const url = section.find("url");
  const SinkType* const type = url == nullptr ? nullptr : find_type(url->string());
  return type != nullptr && type->takes_format;
}

std::string_view sink_kind(std::string_view url) {
  const SinkType* const type = find_type(url);
  return type == nullptr ? "" : type->kind;
}

}  // namespace tidemark
