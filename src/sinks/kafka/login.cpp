#include "sinks/kafka/login.h"

#include <fmt/core.h>

#include "core/text.h"

namespace tidemark::kafka {
namespace {

// Earlier versions send their SCRAM nonce twice, which Kafka 4 refuses.
constexpr int kFirstWithRightScram = 0x02060100;

std::string value_of(const Properties& properties, const std::string& name) {
  const auto found = properties.find(name);
  return found == properties.end() ? "" : found->second;
}

// Any other text after this lead is the broker's own, and services word it differently.
bool broker_refused(std::string_view reason) {
  return contains_text(reason, "SASL authentication error") &&
         !contains_text(reason, "SaslAuthenticateRequest failed");
}

}  // namespace

std::string sasl_mechanism(const Properties& properties) {
  return value_of(properties,
                  properties.contains("sasl.mechanisms") ? "sasl.mechanisms" : "sasl.mechanism");
}

std::optional<std::string_view> password_property(const Properties& properties) {
  const std::string mechanism = sasl_mechanism(properties);
  if (mechanism == "PLAIN" || mechanism.starts_with("SCRAM-")) return "sasl.password";
  if (mechanism == "OAUTHBEARER" &&
      ascii_lower(value_of(properties, "sasl.oauthbearer.method")) == "oidc") {
    return "sasl.oauthbearer.client.secret";
  }
  return std::nullopt;
}

std::optional<LoginRefused> login_refusal(const Settings& settings, rd_kafka_resp_err_t code,
                                          std::string_view reason) {
  if (code == RD_KAFKA_RESP_ERR__SSL && contains_text(reason, "certificate verify failed")) {
    return LoginRefused{reason,
                        "set ssl.ca.location in the sink's properties, and use the name in the "
                        "broker's certificate"};
  }
  if (contains_text(reason, "alert certificate required") ||
      contains_text(reason, "alert bad certificate")) {
    return LoginRefused{reason,
                        "set ssl.certificate.location and ssl.key.location in the sink's "
                        "properties, to a certificate that the broker trusts"};
  }
  if (code != RD_KAFKA_RESP_ERR__AUTHENTICATION) return std::nullopt;
  if (contains_text(reason, "Unsupported SASL mechanism")) {
    return LoginRefused{reason, "set sasl.mechanism in the sink's properties to one of those"};
  }
  const std::string_view secret = settings.password_command.is_set()
                                      ? "what password_command prints"
                                      : password_property(settings.properties).value_or("");
  if (contains_text(reason, "Failed to acquire SASL OAUTHBEARER token")) {
    return LoginRefused{reason, fmt::format("correct sasl.oauthbearer.token.endpoint.url, "
                                            "sasl.oauthbearer.client.id or {}",
                                            secret.empty() ? "sasl.oauthbearer.config" : secret)};
  }
  if (!broker_refused(reason)) return std::nullopt;

  const std::string mechanism = sasl_mechanism(settings.properties);
  if (mechanism == "OAUTHBEARER") {
    return LoginRefused{reason,
                        "use a token endpoint and a sasl.oauthbearer.scope that give the issuer "
                        "and audience which the broker expects"};
  }
  if (mechanism.starts_with("SCRAM-") && rd_kafka_version() < kFirstWithRightScram) {
    return LoginRefused{
        fmt::format("this build has librdkafka {}, whose SCRAM login Kafka 4 refuses "
                    "whatever the password. The broker said: {}",
                    rd_kafka_version_str(), reason),
        kNewerLibraryFix};
  }
  if (secret.empty()) return LoginRefused{reason, "correct the sink's sasl properties"};
  return LoginRefused{reason, fmt::format("correct sasl.mechanism, sasl.username or {}", secret)};
}

}  // namespace tidemark::kafka
