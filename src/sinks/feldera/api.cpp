#include "sinks/feldera/api.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/error.h"
#include "core/names.h"
#include "core/text.h"
#include "os/log.h"

namespace tidemark::feldera {
namespace {

using nlohmann::json;

constexpr std::size_t kLongestQuote = 300;

template <typename Decode>
auto decode_reply(const std::string& body, Decode decode) {
  try {
    return decode(json::parse(body));
  } catch (const json::exception& error) {
    throw StopError{fmt::format("a reply is not what Feldera sends: {}",
                                std::string_view{error.what()}.substr(0, kLongestQuote)),
                    "point the sink's url at Feldera's API, and check that its release is recent"};
  }
}

template <typename T>
T member_or(const json& object, const char* key, T fallback) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? std::move(fallback) : found->get<T>();
}

bool is_set(const json& object, const char* key) {
  return object.contains(key) && !object.at(key).is_null();
}

Name decode_name(const json& object) {
  const bool quoted = member_or(object, "case_sensitive", false);
  const auto text = object.at("name").get<std::string>();
  return {quoted ? text : ascii_lower(text), quoted};
}

SqlType decode_type(const json& type) {
  SqlType decoded{.name = member_or<std::string>(type, "type", "STRUCT"),
                  .nullable = type.at("nullable").get<bool>(),
                  .precision = member_or(type, "precision", 0),
                  .scale = member_or(type, "scale", 0)};
  if (decoded.name == "ARRAY") {
    decoded.component = std::make_shared<SqlType>(decode_type(type.at("component")));
  }
  return decoded;
}

InputTable decode_table(const json& table) {
  InputTable decoded{decode_name(table)};
  const auto key = member_or<std::vector<std::string>>(table, "primary_key", {});
  for (const json& field : table.at("fields")) {
    const Name name = decode_name(field);
    const auto names_field = [&](const std::string& column) {
      return column == field.at("name").get<std::string>() || column == name.text;
    };
    decoded.fields.push_back({.name = name,
                              .type = decode_type(field.at("columntype")),
                              .has_default = is_set(field, "default"),
                              .has_lateness = is_set(field, "lateness"),
                              .in_key = std::ranges::any_of(key, names_field)});
  }
  return decoded;
}

struct Refusal {
  std::string code;
  std::string message;
};

// A proxy in between may answer in any form.
Refusal decode_refusal(const std::string& body) {
  try {
    const json reply = json::parse(body);
    Refusal refusal{reply.at("error_code").get<std::string>(),
                    reply.at("message").get<std::string>()};
    if (refusal.code == "ParseErrors") {
      // The message and the other details repeat the rows.
      const json& first = reply.at("details").at("errors").at(0);
      refusal.message =
          fmt::format("column {}: {}", member_or<std::string>(first, "field", "unknown"),
                      member_or<std::string>(first, "description", ""));
    }
    return refusal;
  } catch (const json::exception&) {
    return {};
  }
}

[[noreturn]] void throw_refusal(const net::HttpResponse& response, std::string_view action) {
  const Refusal refusal = decode_refusal(response.body);
  const long status = response.status;
  const std::string cause = fmt::format("Feldera refused to {}: HTTP {} {} {}", action, status,
                                        refusal.code, refusal.message.substr(0, kLongestQuote));
  // 410 means that the pipeline restarted, and a missing transaction that someone else ended it.
  if (status >= 500 || status == 408 || status == 409 || status == 410 || status == 429 ||
      refusal.code == "NoTransactionInProgress") {
    throw RetryError{std::string{trim(cause)}};
  }
  if (status == 401 || status == 403) {
    throw StopError{trim(cause), "set the sink's token to a credential with the write role"};
  }
  if (refusal.code == "ParseErrors") {
    throw StopError{trim(cause), "give that column a type in Feldera that holds its values"};
  }
  if (refusal.code == "AdHocQueryError") {
    throw StopError{trim(cause),
                    "declare the table WITH ('materialized' = 'true'), so that it can be emptied"};
  }
  throw StopError{trim(cause), "check the address and the pipeline's name in the sink's url"};
}

}  // namespace

Api::Api(Endpoint endpoint, std::stop_token stop)
    : endpoint_{std::move(endpoint)},
      stop_{std::move(stop)},
      client_{endpoint_.http},
      stats_client_{endpoint_.http} {
  stats();
}

Stats Api::stats() {
  const net::HttpResponse response =
      stats_client_.send({.url = endpoint_.url + "/stats", .timeout = endpoint_.timeout}, stop_);
  if (response.status != 200) throw_refusal(response, "give its stats");
  Stats stats = decode_reply(response.body, [](const json& reply) {
    const json& metrics = reply.at("global_metrics");
    // The status lags behind a start until the engine next steps; the initiator does not.
    const auto by_api = member_or<std::string>(
        member_or(metrics, "transaction_initiators", json::object()), "initiated_by_api", "");
    return Stats{.incarnation = metrics.at("incarnation_uuid").get<std::string>(),
                 .paused = metrics.at("state") == "Paused",
                 .transaction_open = by_api == "Started",
                 .outside_transaction =
                     by_api != "Started" && metrics.at("transaction_status") == "NoTransaction"};
  });
  next_check_ = Clock::now() + std::chrono::seconds{1};

  if (incarnation_.empty()) incarnation_ = stats.incarnation;
  if (stats.incarnation != incarnation_) throw RetryError{"the Feldera pipeline has restarted"};
  if (std::exchange(paused_, stats.paused) != stats.paused) {
    log::write(
        paused_ ? log::Level::Warning : log::Level::Info,
        fmt::format("Feldera pipeline {} is {}", endpoint_.url,
                    paused_ ? "paused, and takes nothing until it is resumed" : "running again"));
  }
  return stats;
}

void Api::check_now_and_then() {
  if (Clock::now() >= next_check_) stats();
}

std::vector<InputTable> Api::input_tables() {
  return decode_reply(expect_success(send(""), "describe the pipeline"), [](const json& reply) {
    if (!is_set(reply, "program_info")) {
      throw RetryError{"the Feldera program has not compiled yet"};
    }
    std::vector<InputTable> tables;
    for (const json& table : reply.at("program_info").at("schema").at("inputs")) {
      tables.push_back(decode_table(table));
    }
    return tables;
  });
}

std::string Api::ingress(const InputTable& table, std::string_view events) {
  // Each spelling of this URL has a queue of its own, so there must be only one.
  const std::string path = fmt::format(
      "/ingress/{}?format=json&update_format=insert_delete&array=true",
      percent_encode(table.name.quoted ? '"' + table.name.text + '"' : table.name.text));
  const std::string action = "take rows for " + display_identifier(table.name.text);
  awaiting_ingress_ = true;
  const std::string reply_body = expect_success(send(path, {.body = events}), action);
  awaiting_ingress_ = false;
  return decode_reply(reply_body,
                      [](const json& reply) { return reply.at("token").get<std::string>(); });
}

Completion Api::completion(const std::string& token) {
  const std::string body =
      expect_success(send("/completion_status?token=" + percent_encode(token)), "check a token");
  return decode_reply(body, [](const json& reply) {
    if (reply.at("status") == "complete") return Completion::Complete;
    return is_set(reply, "step") ? Completion::Taken : Completion::Queued;
  });
}

bool Api::start_transaction() {
  net::HttpResponse response = send("/start_transaction", {.body = ""});
  if (response.status == 409) return false;
  expect_success(std::move(response), "start a transaction");
  return true;
}

void Api::commit_transaction() {
  expect_success(send("/commit_transaction", {.body = ""}), "commit");
}

void Api::query(const std::string& sql, const std::function<void(std::string_view)>& on_row) {
  std::string unfinished;
  const auto split_rows = [&](std::string_view piece) {
    for (auto end = piece.find('\n'); end != std::string_view::npos; end = piece.find('\n')) {
      on_row(unfinished += piece.substr(0, end));
      unfinished.clear();
      piece.remove_prefix(end + 1);
    }
    unfinished += piece;
  };
  expect_success(send("/query?format=json&sql=" + percent_encode(sql), {.on_body = split_rows}),
                 "run " + sql);
  // Every row ends its line. An error that comes after the status was sent does not.
  if (!unfinished.empty()) {
    throw RetryError{
        fmt::format("{} failed part-way: {}", sql, unfinished.substr(0, kLongestQuote))};
  }
}

net::HttpResponse Api::send(const std::string& path, net::HttpRequest request) {
  request.url = endpoint_.url + path;
  request.timeout = endpoint_.timeout;
  // A paused pipeline just keeps the request waiting.
  request.on_wait = [this] { check_now_and_then(); };
  return client_.send(request, stop_);
}

std::string Api::expect_success(net::HttpResponse response, std::string_view action) {
  if (response.status == 200) return std::move(response.body);
  // If another program is running now, that is the news, and its tables need checking afresh.
  stats();
  throw_refusal(response, action);
}

}  // namespace tidemark::feldera
