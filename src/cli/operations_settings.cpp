#include "cli/operations_settings.h"

#include "core/name_settings.h"
#include "core/text.h"
#include "net/http_client.h"
#include "os/process.h"
#include "sources/registry.h"

namespace tidemark {

ApiConfig read_api(const Setting& section) {
  constexpr std::size_t kShortestToken = 16;
  section.allow_only({"listen", "token", "cert_file", "key_file", "stuck_after"});
  ApiConfig api{.token = environment_variable("TIDEMARK_API_TOKEN").value_or("")};
  section.read_text("token", api.token);
  api.token = trim(api.token);
  if ((!api.token.empty() || section.find("token") != nullptr) &&
      (api.token.size() < kShortestToken || !net::is_header_value(api.token))) {
    constexpr std::string_view kFix = "use what `openssl rand -hex 32` prints";
    if (section.find("token") == nullptr)
      throw UsageError{"TIDEMARK_API_TOKEN is too short, or holds a control character", kFix};
    section.reject("has a token that is too short, or holds a control character", kFix);
  }
  section.read_text("cert_file", api.cert_file);
  api.key_file = api.cert_file;
  section.read_text("key_file", api.key_file);
  if (api.cert_file.empty() && !api.key_file.empty())
    section.reject("has a key_file and no cert_file", "add it");
  if (const auto* s = section.find("stuck_after"))
    api.stuck_after = s->duration(std::chrono::seconds{1});
  if (const auto* s = section.find("listen")) {
    api.listen = net::ListenAddress::parse(s->string());
    if (!api.listen)
      s->reject("is not an address", "write HOST:PORT, such as 127.0.0.1:8080 or [::1]:8080");
    if (api.token.empty() && !net::is_loopback(api.listen->host)) {
      s->reject("is beyond loopback, and there is no token",
                "set TIDEMARK_API_TOKEN or token under [api], or listen on 127.0.0.1");
    }
  }
  return api;
}

void read_state_store(const Setting& section, Config& config) {
  section.allow_only({"store", "table", "password_command"});
  const Setting* const store = section.find("store");
  const Setting* const table = section.find("table");
  if (const Setting* const command = section.find("password_command");
      command != nullptr &&
      (store == nullptr || store->string() == "directory" || store->string() == "source")) {
    command->reject("has no use here", "set store to a PostgreSQL URL, or remove it");
  }
  if (store == nullptr || store->string() == "directory") {
    if (table != nullptr) table->reject("has no use here", R"(set store = "source", or remove it)");
    return;
  }
  const bool is_source = store->string() == "source";
  const std::string& url = is_source ? config.source.endpoint.url : store->string();
  if (source_kind(url).name != kPostgres)
    store->reject("must be in PostgreSQL", R"(write "directory", or a PostgreSQL URL)");
  if (!is_source && (url.empty() || source_url_problem(url))) {
    store->reject("names no store", R"(write "directory", "source", or a PostgreSQL URL)");
  }
  config.state_table = {
      is_source ? config.source.endpoint : Endpoint{store->string(), PasswordCommand{section}},
      table == nullptr ? TableName{"tidemark", "state"} : read_postgres_table_name(*table),
      is_source};
  // Streaming it would call for another write to it, for ever. A URL may be the source's too.
  if (const auto pattern = TablePattern::parse(config.state_table->table.sql()))
    config.source.exclude_tables.push_back(*pattern);
}

}  // namespace tidemark
