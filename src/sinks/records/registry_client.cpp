#include "sinks/records/registry_client.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/numbers.h"
#include "core/text.h"
#include "format/json_members.h"
#include "format/json_text.h"
#include "sinks/backoff.h"

namespace tidemark {
namespace {

constexpr std::string_view kExampleUrl = "http://HOST:8081";
// The error_code for a subject or a registry in READONLY or IMPORT mode, as during a migration.
constexpr std::string_view kOperationNotPermitted = "42205";

std::string reply_member(const net::HttpResponse& response, std::string_view name) {
  for (const JsonMember& member :
       read_json_members(response.body).value_or(std::vector<JsonMember>{})) {
    if (member.name == name) return member.value.value_or("");
  }
  return {};
}

}  // namespace

RegistryClient::RegistryClient(const Setting& section) {
  section.allow_only({"url", "user", "password", "password_command", "ca_file", "cert_file",
                      "key_file", "auto_register"});
  const Setting* const url = section.find("url");
  if (url == nullptr) section.reject("has no url", fmt::format("add url = \"{}\"", kExampleUrl));
  target_ = read_http_target(*url, section, "", kExampleUrl);
  target_.url.drop_last_slash();
  section.read_flag("auto_register", auto_register_);
}

net::HttpResponse RegistryClient::post_schema(const std::string& path, const std::string& schema,
                                              const std::stop_token& stop) {
  if (!http_) http_.emplace(target_.options);
  const std::string body = fmt::format(R"({{"schema":{}}})", json_string(schema));
  return http_->send({.url = target_.url.base() + path + target_.url.query,
                      .body = body,
                      .content_type = "application/vnd.schemaregistry.v1+json"},
                     stop);
}

// Looks a schema up under a subject that nobody has. Listing subjects could need more rights than
// the sink does, and a role that is limited to the sink's subjects is refused even this one.
void RegistryClient::check(const std::stop_token& stop) {
  const std::string subject = "tidemark-check";
  const net::HttpResponse response = post_schema("/subjects/" + subject, R"("string")", stop);
  const bool is_unknown_subject = reply_member(response, "error_code").starts_with("4040");
  if (response.status != 403 && !is_unknown_subject && reply_member(response, "id").empty())
    explain(response, subject);
  has_answered_ = true;
}

std::uint32_t RegistryClient::id_of(const std::string& subject, const std::string& schema) {
  const net::HttpResponse response = post_schema(
      fmt::format("/subjects/{}{}", percent_encode(subject), auto_register_ ? "/versions" : ""),
      schema, stop_);
  const auto id = parse_integer<std::uint32_t>(reply_member(response, "id"));
  if (response.status != 200 || !id) explain(response, subject);
  has_answered_ = true;
  return *id;
}

void RegistryClient::explain(const net::HttpResponse& response, const std::string& subject) const {
  const long status = response.status;
  const std::string said =
      fmt::format("{} answered {} {}", target_.url.base(), status,
                  json_string(reply_member(response, "message").substr(0, 600)));
  const std::string code = reply_member(response, "error_code");
  if (is_worth_retrying(status) || code == kOperationNotPermitted) throw RetryError{said};
  if (status == 401 || status == 403) {
    throw LoginRefused{"the schema registry refused access: " + said,
                       "correct user and password under the sink's registry, and let that user "
                       "read and write the sink's subjects"};
  }
  if (status == 409) {
    throw StopError{
        fmt::format("the new schema of subject {} is incompatible with the registry's: {}", subject,
                    said),
        "once consumers can read it, set that subject's compatibility to NONE and start again; or "
        "send the table to another topic with rename"};
  }
  if (status == 422) {
    throw StopError{
        fmt::format("the schema of subject {} was refused: {}", subject, said),
        "see the registry's log, and leave the column that it objects to out in the sink's shape"};
  }
  if (status == 404 && !auto_register_ && code.size() > 3) {
    throw StopError{fmt::format("subject {} lacks the schema in use: {}", subject, said),
                    "register it, or remove auto_register = false"};
  }
  // A proxy answers for a registry that is being restarted, and with any status.
  if (has_answered_) throw RetryError{said};
  throw StopError{"no schema registry was found: " + said,
                  "check that the registry's url leads to its Confluent-compatible API"};
}

}  // namespace tidemark
