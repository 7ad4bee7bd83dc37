#include "sinks/rabbitmq/broker_settings.h"

#include "core/text.h"
#include "net/url.h"

namespace tidemark::rabbitmq {
namespace {

constexpr int kPlainPort = 5672;
constexpr int kTlsPort = 5671;

const std::string& read_name(const Setting& setting) {
  if (setting.string().size() > kLongestName)
    setting.reject("is longer than 255 bytes", "shorten it");
  return setting.string();
}

void read_url(const Setting& url, Settings& settings) {
  const auto parsed = net::Url::parse(url.string());
  const auto path = parsed ? percent_decode(parsed->path) : std::nullopt;
  if (!parsed || !path || path->size() > kLongestName || !parsed->query.empty() ||
      (parsed->scheme != "amqp" && parsed->scheme != "amqps")) {
    url.reject("is not a RabbitMQ URL",
               "write amqp://USER:PASSWORD@HOST:5672/VHOST, with amqps for TLS, percent-encoding "
               "the password, "
               "and put options in the sink's keys");
  }
  settings.socket.tls = parsed->scheme == "amqps";
  settings.socket.host = parsed->host_and_port(settings.socket.tls ? kTlsPort : kPlainPort);
  if (path->size() > 1) settings.virtual_host = path->substr(1);
  settings.user = parsed->user;
  settings.password = parsed->password;
}

Queue read_queue(const Setting& section) {
  section.allow_only({"type", "bindings"});
  if (section.key().empty() || section.key().size() > kLongestName)
    section.reject("is no name for a queue", "use 1 to 255 bytes");
  Queue queue{section.key()};
  if (const auto* s = section.find("type")) {
    std::ignore = s->one_of({"quorum", "classic", "stream"});
    queue.type = s->string();
  }
  if (const auto* s = section.find("bindings")) {
    queue.bindings.clear();
    for (const Setting& binding : s->list()) queue.bindings.push_back(read_name(binding));
  }
  return queue;
}

}  // namespace

Settings read_settings(const Setting& url, const Setting& section) {
  Settings settings;
  read_url(url, settings);
  section.read_text("user", settings.user);
  section.read_text("password", settings.password);
  settings.password_command = PasswordCommand{section};
  for (const auto& [key, file] : {std::pair{"ca_file", &settings.socket.ca_file},
                                  {"cert_file", &settings.socket.cert_file},
                                  {"key_file", &settings.socket.key_file}}) {
    section.read_text(key, *file);
    if (!file->empty() && !settings.socket.tls)
      section.find(key)->reject("has no use without TLS", "write amqps://, or remove it");
  }
  if (settings.user.empty() && settings.socket.cert_file.empty()) {
    settings.user = "guest";
    if (settings.password.empty()) settings.password = "guest";
  }
  if (const auto* s = section.find("timeout"))
    settings.socket.timeout = s->duration(std::chrono::seconds{1});
  if (const auto* s = section.find("heartbeat")) {
    settings.heartbeat =
        std::chrono::ceil<std::chrono::seconds>(s->duration(std::chrono::seconds{1}));
    if (settings.heartbeat > std::chrono::hours{1})
      s->reject("is longer than an hour", "shorten it");
  }
  if (const auto* s = section.find("exchange")) settings.exchange = read_name(*s);
  if (const auto* s = section.find("queues")) {
    for (const Setting& queue : s->members()) settings.queues.push_back(read_queue(queue));
  }
  section.read_choice("strict_order", settings.strict_order, {"routing_key", "key", "none"});
  return settings;
}

}  // namespace tidemark::rabbitmq
