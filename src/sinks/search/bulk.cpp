#include "sinks/search/bulk.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/numbers.h"
#include "format/describe_row.h"
#include "format/json_text.h"
#include "sinks/backoff.h"
#include "sinks/search/versions.h"

namespace tidemark::search {
namespace {

// The answer takes far more memory for each action than a delete takes in the request.
constexpr std::size_t kMostActions = 5000;

// A row that is read again must replace a document that someone has edited since we wrote it at
// this same LSN, though not one that a later change wrote.
std::optional<std::int64_t> edited_version(const Event& event, std::int64_t ours,
                                           const Json& result) {
  constexpr std::string_view kLead = "current version [";
  const Json& reason = member(result, {"error", "reason"});
  if (!event.transaction->is_refresh() || event.seq > 0 || !reason.is_string()) return std::nullopt;
  const auto& text = reason.get_ref<const std::string&>();
  const auto at = text.rfind(kLead);
  if (at == std::string::npos) return std::nullopt;
  const auto current = parse_integer<std::int64_t>(
      text.substr(at + kLead.size(), text.find(']', at) - at - kLead.size()));
  return current > ours && current < ours + Versions::kStepsBeforeChanges ? current : std::nullopt;
}

// Other refusals, such as of a new field or of an alias with no index to write to, would meet any
// row.
bool is_about_a_value(const Json& result) {
  const std::string text = error_text(result);
  const auto says = [&](std::string_view words) { return text.find(words) != std::string::npos; };
  return (says("parsing_exception") || says("immense term") ||
          says("cannot be changed from type")) &&
         !says("Limit of total fields") && !says("strict_dynamic_mapping_exception");
}

}  // namespace

void Bulk::put(const Action& action, std::string_view document) { add("index", action, document); }
void Bulk::remove(const Action& action) { add("delete", action, {}); }

void Bulk::add(std::string_view verb, const Action& action, std::string_view document) {
  if (text_.size() + document.size() >= max_size_ || items_.size() >= kMostActions) send();
  Item item{.event = &action.event,
            .index = &action.index,
            .version = action.version,
            .start = text_.size()};
  text_.append(R"({")");
  text_.append(verb);
  text_.append(R"(":{"_index":)");
  item.target_start = text_.size();
  write_json_string(text_, action.index);
  text_.append(R"(,"_id":)");
  write_json_string(text_, action.id);
  item.target_end = text_.size();
  text_.append(R"(,"version_type":"external_gte","version":)");
  text_.append_number(action.version);
  text_.append("}}\n");
  if (!document.empty()) {
    text_.append(document);
    text_.append('\n');
  }
  item.end = text_.size();
  items_.push_back(item);
}

void Bulk::send() {
  send_until_done(std::exchange(items_, {}));
  text_.clear();
}

void Bulk::send_until_done(std::vector<Item> items) {
  for (Backoff backoff{sink_name_, session_}; !items.empty();) {
    std::string trouble;
    const std::optional<Answer> answer = post(items, trouble);
    if (!answer) {
      backoff.wait(trouble);
    } else if (answer->ok()) {
      const std::size_t before = items.size();
      items = unfinished(items, member(answer->body, {"items"}), trouble);
      if (items.size() < before) session_.receipts->still_working();
      if (!trouble.empty())
        backoff.wait(fmt::format("{} actions were turned away{}", items.size(), trouble));
    } else if (answer->status == 413 && items.size() == 1) {
      reject(items.front(), "the request is too large", "raise http.max_content_length");
      return;
    } else if (answer->status == 413 || (answer->status == 429 && items.size() > 1)) {
      // A request can be too large for the server's memory however long we wait.
      if (answer->status == 429)
        backoff.wait("the server answered 429" + error_text(answer->body), answer->retry_after);
      const auto middle = items.begin() + (std::ssize(items) / 2);
      send_until_done({items.begin(), middle});
      items.erase(items.begin(), middle);
    } else if (is_passing(answer->status, answer->body)) {
      backoff.wait(
          fmt::format("the server answered {}{}", answer->status, error_text(answer->body)),
          answer->retry_after);
    } else {
      throw_error(answer->status, answer->body, "write documents");
    }
  }
}

std::optional<Answer> Bulk::post(const std::vector<Item>& items, std::string& trouble) {
  std::string gathered;
  std::string_view body = text_.view();
  if (items.front().start > 0 || items.back().end < body.size() ||
      std::ranges::adjacent_find(
          items, [](const Item& a, const Item& b) { return a.end != b.start; }) != items.end()) {
    for (const Item& item : items) gathered += body.substr(item.start, item.end - item.start);
    body = gathered;
  }
  try {
    return cluster_.send("POST", "/_bulk?filter_path=items.*.status,items.*.error,error", body,
                         "application/x-ndjson");
  } catch (const PassingRefusal&) {
    throw;
  } catch (const RetryError& error) {
    interrupted_ = true;
    trouble = error.what();
    return std::nullopt;
  }
}

std::vector<Bulk::Item> Bulk::unfinished(const std::vector<Item>& items, const Json& results,
                                         std::string& trouble) {
  if (!results.is_array() || results.size() != items.size()) {
    throw RetryError{"the answer to a bulk request does not account for every action"};
  }
  std::vector<Item> again;
  // Versions can tie, so what follows an action on the same document is repeated after it.
  std::set<std::string> held_up;
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Item& item = items[i];
    const std::string target{
        text_.view().substr(item.target_start, item.target_end - item.target_start)};
    const Json& result = results[i].empty() ? results[i] : results[i].front();
    const long status = member(result, {"status"}).is_number() ? result["status"].get<long>() : 500;
    const Json& error = member(result, {"error", "type"});
    const bool is_stale = error == "version_conflict_engine_exception";
    // An index that was closed or is gone may come back as another, which a new session sees.
    const bool needs_look =
        error == "index_closed_exception" || error == "index_not_found_exception";
    if ((is_passing(status, result) && !is_stale && !needs_look) || held_up.contains(target)) {
      if (trouble.empty()) trouble = fmt::format(" with {}{}", status, error_text(result));
      held_up.insert(target);
      again.push_back(item);
    } else if (const auto edited = edited_version(*item.event, item.version, result)) {
      again.push_back(with_version(item, *edited));
    } else if (error.is_null() || is_stale) {
      // Done, or there was nothing to delete, or the server holds something newer.
    } else if (status == 400 && is_about_a_value(result)) {
      reject_for_mapping(item, result);
    } else {
      throw_error(status, result, "write " + describe_row(*item.event));
    }
  }
  return again;
}

// Appends a copy of the action, with that version.
Bulk::Item Bulk::with_version(const Item& item, std::int64_t version) {
  const std::string before{text_.view().substr(item.start, item.target_end - item.start)};
  const std::size_t document = text_.view().find('\n', item.target_end);
  const std::string after{text_.view().substr(document, item.end - document)};
  const std::size_t start = text_.size();
  text_.append(fmt::format(R"({},"version_type":"external_gte","version":{}}}}}{})", before,
                           version, after));
  return {item.event,
          item.index,
          version,
          start,
          start + (item.target_start - item.start),
          start + before.size(),
          text_.size()};
}

// The row is as its table allows, and more like it will follow, so dead letters are not suggested.
void Bulk::reject_for_mapping(const Item& item, const Json& result) const {
  const std::string reason = "its mapping refuses it" + error_text(result);
  const std::string fix = remapping_fix(*item.index, mappings_);
  if (!session_.rejects->sets_rows_aside() && !session_.rejects->is_superseded(*item.event))
    throw StopError{fmt::format("cannot index {}: {}", describe_row(*item.event), reason), fix};
  reject(item, reason, fix);
}

void Bulk::reject(const Item& item, const std::string& reason, std::string_view fix) const {
  session_.rejects->reject(
      *item.event,
      RowRefused{fmt::format("cannot index {}: {}", describe_row(*item.event), reason), fix});
}

}  // namespace tidemark::search
