#include "sinks/feldera/api.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/error.h"
#include "core/names.h"
#include "core/text.h"
#include "os/log.h"
#include "sinks/feldera/refusal.h"

namespace tidemark::feldera {
namespace {

using nlohmann::json;

template <typename Decode>
auto decode_reply(const Endpoint& endpoint, const std::string& body, Decode decode) {
  try {
    return decode(json::parse(body));
  } catch (const json::exception& error) {
    throw_wrong_url(fmt::format("a reply is not what Feldera sends: {}",
                                std::string_view{error.what()}.substr(0, kLongestQuote)),
                    endpoint.has_worked);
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

template <typename T>
std::optional<T> optional_member(const json& object, const char* key) {
  return is_set(object, key) ? std::optional{object.at(key).get<T>()} : std::nullopt;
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
  const json properties = member_or(table, "properties", json::object());
  const auto property = [&](const char* name) {
    return member_or<std::string>(member_or(properties, name, json::object()), "value", "");
  };
  InputTable decoded{.name = decode_name(table),
                     .materialized = member_or(table, "materialized", false),
                     .append_only = ascii_lower(property("append_only")) == "true",
                     .has_connectors = property("connectors").find('{') != std::string::npos};
  const auto key = member_or<std::vector<std::string>>(table, "primary_key", {});
  for (const json& field : table.at("fields")) {
    const Name name = decode_name(field);
    const auto names_field = [&](const std::string& column) {
      return column == field.at("name").get<std::string>() || column == name.text;
    };
    decoded.fields.push_back({.name = name,
                              .type = decode_type(field.at("columntype")),
                              .has_default = is_set(field, "default"),
                              .lateness = optional_member<std::string>(field, "lateness"),
                              .in_key = std::ranges::any_of(key, names_field)});
  }
  return decoded;
}

std::string name_in_url(const InputTable& table) {
  return table.name.quoted ? '"' + table.name.text + '"' : table.name.text;
}

std::string ingress_path(const InputTable& table, std::string_view update_format) {
  return fmt::format("/ingress/{}?format=json&update_format={}&array=true",
                     percent_encode(name_in_url(table)), update_format);
}

// An HTTP endpoint's name is the table as its URL spells it, `.api-ingress-` and a hash.
std::map<std::string, HttpInput> decode_http_inputs(const json& reply) {
  std::map<std::string, HttpInput> inputs;
  for (const json& input : member_or(reply, "inputs", json::array())) {
    const auto name = input.at("endpoint_name").get<std::string>();
    const auto end = name.rfind(".api-ingress-");
    if (end == std::string::npos) continue;
    HttpInput& table = inputs[name.substr(0, end)];
    ++table.endpoints;
    table.records += input.at("metrics").at("total_records").get<std::uint64_t>();
  }
  return inputs;
}

Stats decode_stats(const json& reply) {
  const json& metrics = reply.at("global_metrics");
  const auto number = [&](const char* key) { return member_or<std::uint64_t>(metrics, key, 0); };
  Stats stats{.incarnation = metrics.at("incarnation_uuid").get<std::string>(),
              .paused = metrics.at("state") == "Paused",
              .resumed_from_checkpoint = number("initial_start_time") < number("start_time"),
              .current_transaction = metrics.at("transaction_id").get<std::uint64_t>(),
              .steps_begun = number("total_initiated_steps"),
              .http_inputs = decode_http_inputs(reply)};
  // The status lags behind a start until the engine next steps; the initiator does not.
  const json initiators = member_or(metrics, "transaction_initiators", json::object());
  if (member_or<std::string>(initiators, "initiated_by_api", "") != "Started") return stats;
  stats.open_transaction = member_or(initiators, "transaction_id", stats.current_transaction);
  stats.transaction_has_input =
      number("buffered_input_records") > 0 ||
      (metrics.at("transaction_status") == "TransactionInProgress" &&
       optional_member<std::uint64_t>(metrics, "transaction_records") != 0U);
  return stats;
}

}  // namespace

HttpInput Stats::http_input(const InputTable& table) const {
  const auto found = http_inputs.find(name_in_url(table));
  return found == http_inputs.end() ? HttpInput{} : found->second;
}

Api::Api(Endpoint endpoint, std::stop_token stop)
    : endpoint_{std::move(endpoint)},
      stop_{std::move(stop)},
      client_{endpoint_.http},
      stats_client_{endpoint_.http} {
  stats();
}

const Stats& Api::stats() {
  const net::HttpResponse response =
      stats_client_.send({.url = endpoint_.url + "/stats", .timeout = endpoint_.timeout}, stop_);
  if (response.status != 200) throw_refusal(response, "give its stats", endpoint_.has_worked);
  Stats stats = decode_reply(endpoint_, response.body, decode_stats);
  next_check_ = Clock::now() + std::chrono::seconds{1};

  if (!incarnation().empty() && stats.incarnation != incarnation())
    throw RetryError{"the Feldera pipeline has restarted"};
  if (!awaiting_ingress_) unconfirmed_.clear();
  if (stats.paused != latest_.paused) {
    log::write(stats.paused ? log::Level::Warning : log::Level::Info,
               fmt::format("Feldera pipeline {} is {}", endpoint_.url,
                           stats.paused ? "paused, and takes nothing until it is resumed"
                                        : "running again"));
  }
  return latest_ = std::move(stats);
}

void Api::check_now_and_then() {
  if (Clock::now() >= next_check_) stats();
}

std::vector<InputTable> Api::input_tables() {
  const std::string body = expect_success(send(""), "describe the pipeline");
  return decode_reply(endpoint_, body, [](const json& reply) {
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

// A query needs the same role as input does.
void Api::require_write_role() {
  const net::HttpResponse response = send("/query?format=json&sql=" + percent_encode("SELECT 1"));
  if (response.status == 401 || response.status == 403)
    throw_refusal(response, "run a query", endpoint_.has_worked);
}

std::string Api::ingress(const InputTable& table, std::string_view events) {
  // Each spelling of this URL has a queue of its own, so there must be only one.
  const std::string path = ingress_path(table, "insert_delete");
  const std::string action = "take rows for " + display_identifier(table.name.text);
  awaiting_ingress_ = true;
  unconfirmed_.insert(table.name.text);
  net::HttpResponse response = send(path, {.body = events});
  // After a 5xx, the pipeline behind the proxy may still be holding the request.
  awaiting_ingress_ = response.status >= 500;
  if (response.status == 400) {
    // Throws if Feldera has restarted, since the refusal may then come from another program.
    stats();
    if (const auto refusal = refused_row(response, table, events)) throw StopError{*refusal};
  }
  return decode_reply(endpoint_, expect_success(std::move(response), action),
                      [](const json& reply) { return reply.at("token").get<std::string>(); });
}

void Api::add_endpoint(const InputTable& table) {
  expect_success(send(ingress_path(table, "raw"), {.body = "[]"}),
                 "add an HTTP endpoint to shared table " + display_identifier(table.name.text));
}

Completion Api::completion(const std::string& token) {
  const std::string body =
      expect_success(send("/completion_status?token=" + percent_encode(token)), "check a token");
  return decode_reply(endpoint_, body, [](const json& reply) {
    if (reply.at("status") == "complete") return Completion::Complete;
    return is_set(reply, "step") ? Completion::Taken : Completion::Queued;
  });
}

std::optional<std::uint64_t> Api::start_transaction() {
  net::HttpResponse response = send("/start_transaction", {.body = ""});
  if (response.status == 409) return std::nullopt;
  return decode_reply(
      endpoint_, expect_success(std::move(response), "start a transaction"),
      [](const json& reply) { return reply.at("transaction_id").get<std::uint64_t>(); });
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
  // Throws if Feldera has restarted: another program may be running, whose tables need checking.
  stats();
  throw_refusal(response, action, endpoint_.has_worked);
}

}  // namespace tidemark::feldera
