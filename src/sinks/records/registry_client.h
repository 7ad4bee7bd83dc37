#pragma once

#include <stop_token>

#include "format/connect/serializer.h"
#include "sinks/http_settings.h"

namespace tidemark {

// A schema registry with Confluent's API.
class RegistryClient final : public connect::SchemaRegistry {
 public:
  // Reads [sinks.NAME.registry].
  explicit RegistryClient(const Setting& section);

  void stop_on(std::stop_token stop) { stop_ = std::move(stop); }
  // Throws unless a registry answers and accepts our credentials. It changes nothing.
  void check(const std::stop_token& stop);
  std::uint32_t id_of(const std::string& subject, const std::string& schema) override;

 private:
  net::HttpResponse post_schema(const std::string& path, const std::string& schema,
                                const std::stop_token& stop);
  [[noreturn]] void explain(const net::HttpResponse& response, const std::string& subject) const;

  HttpTarget target_;
  bool auto_register_ = true;
  // A registry has answered at this URL, so the URL is right.
  bool has_answered_ = false;
  std::optional<net::HttpClient> http_;
  std::stop_token stop_;
};

}  // namespace tidemark
