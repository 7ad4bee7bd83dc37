#include "api/changes.h"

#include <fmt/core.h>

#include "core/numbers.h"
#include "core/text.h"

namespace tidemark::api {
namespace {

using namespace std::chrono_literals;

constexpr long kMostReaders = 256;
constexpr std::size_t kMostEvents = 10'000;

std::shared_ptr<const DurableLog> choose_log(const Config& config,
                                             const std::optional<std::string>& name) {
  std::vector<std::shared_ptr<const DurableLog>> logs;
  for (const SinkConfig& sink : config.sinks) {
    if (sink.sink->log() != nullptr && name.value_or(sink.name) == sink.name)
      logs.emplace_back(sink.sink, sink.sink->log());
  }
  if (logs.size() > 1) throw UsageError{"several sinks keep a log", "add sink=NAME"};
  if (logs.empty())
    throw Refusal{404, "there is no file sink" + (name ? " named " + *name : ""),
                  R"(add one, with url = "file:DIR")"};
  return logs.front();
}

DurableLog::Query read_query(const ServerRequest& request, const Parameters& parameters,
                             const Naming& naming) {
  // A browser that reconnects repeats its URL, and says in this header how far it had come.
  const auto resumed = request.headers.find("last-event-id");
  DurableLog::Query query{resumed != request.headers.end() ? resumed->second
                                                           : parameters.one("after").value_or("")};
  query.limit = parse_integer<std::size_t>(parameters.one("limit").value_or("1000")).value_or(0);
  if (query.limit < 1 || query.limit > kMostEvents)
    throw UsageError{"limit is out of range", fmt::format("choose from 1 to {}", kMostEvents)};
  for (const std::string& text : parameters.all("table")) {
    const auto pattern = TablePattern::parse(text, naming);
    const auto name = pattern ? pattern->exact() : std::nullopt;
    if (!name)
      throw UsageError{"table is not a table name", "write one such as orders or billing.invoices"};
    query.tables.push_back(*name);
  }
  return query;
}

struct FeedReader {
  Monitor* monitor;
  std::shared_ptr<const DurableLog> log;
  DurableLog::Query query;
  std::shared_ptr<const int> seat;

  std::optional<DurableLog::Page> next_page() {
    // What this instance knows of the log may be from before another instance took over.
    if (monitor->phase() == Phase::StandingBy)
      throw Refusal{503, "this instance is standing by", "ask the active one"};
    auto page = log->read(query);
    if (page) query.after = page->cursor;
    return page;
  }
};

std::string as_json(const DurableLog::Page& page) {
  std::string body = fmt::format(R"({{"cursor":"{}","events":[)", page.cursor);
  for (const auto& entry : page.entries)
    (body += &entry == page.entries.data() ? "\n" : ",\n") += entry.event;
  return body += "]}\n";
}

// An id without data moves the client's cursor, and gives it no event.
std::string as_events(const DurableLog::Page& page) {
  std::string text;
  for (const auto& entry : page.entries)
    text += fmt::format("id: {}\ndata: {}\n\n", entry.cursor, entry.event);
  if (page.entries.empty()) text = fmt::format("id: {}\n\n", page.cursor);
  // A carriage return in JSON can only be white space, and here it would end the line.
  std::ranges::replace(text, '\r', ' ');
  return text;
}

ServerReply event_stream(FeedReader reader, const DurableLog::Page& first) {
  // Proxies cut a connection that is silent for long.
  static constexpr Duration kLongestQuiet = 15s;
  auto more = [reader = std::move(reader), last_sent = Clock::now(),
               failed = false]() mutable -> std::optional<std::string> {
    if (failed) return std::nullopt;
    try {
      const auto page = reader.next_page();
      if (!page || (page->entries.empty() && Clock::now() - last_sent < kLongestQuiet)) return "";
      last_sent = Clock::now();
      return as_events(*page);
    } catch (const std::exception&) {
      failed = true;
      return "event: failure\ndata: " + reply_for_error().body + '\n';
    }
  };
  return {.body = as_events(first), .content_type = "text/event-stream", .more = std::move(more)};
}

}  // namespace

PendingReply ChangeFeed::answer(const ServerRequest& request) {
  const Parameters parameters{request, {"after", "table", "limit", "sink", "timeout"}};
  if (seat_.use_count() > kMostReaders)
    throw Refusal{503, fmt::format("{} readers are connected", kMostReaders), "ask again later"};
  const auto accept = request.headers.find("accept");
  const bool streams = accept != request.headers.end() &&
                       accept->second.find("text/event-stream") != std::string::npos;
  return
      [reader =
           FeedReader{&monitor_, choose_log(*monitor_.config(), parameters.one("sink")),
                      read_query(request, parameters, monitor_.config()->source.naming), seat_},
       streams,
       deadline = Clock::now() + parameters.timeout(30s)]() mutable -> std::optional<ServerReply> {
        const auto page = reader.next_page();
        if (page && streams) return event_stream(std::move(reader), *page);
        if ((!page || page->entries.empty()) && Clock::now() < deadline) return std::nullopt;
        if (!page)
          throw Refusal{503, "this instance has not opened the log yet",
                        "ask again, or see `tidemark status`"};
        return ServerReply{200, as_json(*page)};
      };
}

}  // namespace tidemark::api
