#include "sinks/feldera/refusal.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <vector>

#include "core/names.h"
#include "core/text.h"
#include "format/json_members.h"

namespace tidemark::feldera {
namespace {

// A proxy in between may answer in any form, so every part of a reply may be missing.
std::string text_at(const nlohmann::json& reply, const char* path) {
  const nlohmann::json::json_pointer pointer{path};
  return reply.contains(pointer) && reply.at(pointer).is_string() ? reply.at(pointer) : "";
}

// Feldera repeats the row as it was sent. It is looked up among ours, which are known to be JSON.
std::string key_of_row(std::string_view repeated, const InputTable& table,
                       std::string_view events) {
  constexpr std::size_t kLongestValue = 100;
  for (const std::string_view event : split_json(events)) {
    const std::string_view row = split_json(event).back();
    if (row != repeated) continue;
    const std::vector<std::string_view> parts = split_json(row);
    std::vector<std::string> key;
    for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
      const Field* const field = table.find(unquoted_json(parts[i]));
      if (field == nullptr || !field->in_key) continue;
      key.push_back(fmt::format("{} = {}", display_identifier(field->name.text),
                                parts[i + 1].substr(0, kLongestValue)));
    }
    return join(key);
  }
  return {};
}

}  // namespace

void throw_wrong_url(std::string_view cause, bool url_has_worked) {
  if (url_has_worked) throw RetryError{std::string{cause}};
  throw StopError{cause,
                  "check the address and the pipeline's name in the sink's url, which must lead "
                  "to the API of a recent Feldera"};
}

void throw_refusal(const net::HttpResponse& response, std::string_view action,
                   bool url_has_worked) {
  const auto reply = nlohmann::json::parse(response.body, nullptr, false);
  const std::string code = text_at(reply, "/error_code");
  const std::string message = text_at(reply, "/message");
  const long status = response.status;
  const std::string cause{trim(fmt::format("Feldera refused to {}: HTTP {} {} {}", action, status,
                                           code, message.substr(0, kLongestQuote)))};
  // 410 means that the pipeline restarted, and a missing transaction that someone else ended it. A
  // query's memory comes from a pool that other queries share.
  if (status >= 500 || status == 408 || status == 409 || status == 410 || status == 425 ||
      status == 429 || code == "NoTransactionInProgress" ||
      message.find("Resources exhausted") != std::string::npos) {
    throw RetryError{cause};
  }
  if (status == 401 || status == 403) {
    throw LoginRefused{cause,
                       "have the sink's token or password_command give a key with the write role"};
  }
  if (status == 413) {
    throw StopError{cause, "raise the limit on a request's size in the proxy in front of Feldera"};
  }
  if (code == "AdHocQueryError") {
    throw StopError{cause,
                    "declare the table WITH ('materialized' = 'true'), so that it can be read"};
  }
  throw_wrong_url(cause, url_has_worked);
}

std::optional<StopError> refused_row(const net::HttpResponse& response, const InputTable& table,
                                     std::string_view events) {
  const auto reply = nlohmann::json::parse(response.body, nullptr, false);
  if (text_at(reply, "/error_code") != "ParseErrors") return std::nullopt;
  // The reply's message is left out, since it repeats whole rows.
  const std::string key =
      key_of_row(text_at(reply, "/details/errors/0/invalid_text"), table, events);
  const std::string column = text_at(reply, "/details/errors/0/field");
  return StopError{
      fmt::format("a row was refused by Feldera table {}{}{}: {}",
                  display_identifier(table.name.text),
                  key.empty() ? "" : fmt::format(", at key ({})", key),
                  column.empty() ? "" : ", in column " + display_identifier(column),
                  text_at(reply, "/details/errors/0/description").substr(0, kLongestQuote)),
      kWiderTypeFix};
}

}  // namespace tidemark::feldera
