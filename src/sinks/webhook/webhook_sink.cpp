#include "sinks/webhook/webhook_sink.h"

#include <fmt/core.h>

#include "core/digest.h"
#include "core/text.h"
#include "format/describe_row.h"
#include "os/process.h"
#include "sinks/records/record_json.h"
#include "sinks/records/record_maker.h"
#include "sinks/webhook/endpoint.h"

namespace tidemark {
namespace {

class WebhookSink final : public Sink, private RecordOutput {
 public:
  WebhookSink(const Setting& url, const Setting& section)
      : endpoint_{url, section},
        records_{section, RecordMaker::Headers::AreTheSinks},
        json_{section, records_.options()} {
    if (const auto* s = section.find("max_records")) max_records_ = s->count(1, 1'000'000);
    if (const auto* s = section.find("max_size")) max_size_ = s->size(kKiB, kGiB);
  }

  [[nodiscard]] std::string destination() const override { return endpoint_.name(); }
  [[nodiscard]] SinkCapabilities capabilities() const override { return records_.capabilities(); }

  SinkStatus open(const SinkContext& context) override {
    records_.open(context);
    if (!std::exchange(has_been_open_, true)) endpoint_.try_login(context.stop);
    return status();
  }

  SinkStatus check(const SinkContext& context) override {
    records_.open(context);
    endpoint_.probe(context.stop);
    return status();
  }

  void start(const SinkSession& session) override {
    session_ = session;
    records_.start(session);
    endpoint_.connect(session);
  }

  void write(Delivery delivery) override {
    records_.expect(delivery.events);
    for (const Event& event : delivery.events) {
      event_ = &event;
      records_.encode(event, *this);
    }
    send_all();
    session_.receipts->durable_through(delivery.id);
  }

  std::optional<Instant> advance() override {
    event_ = nullptr;
    const std::optional<Instant> next = records_.heartbeat(*this);
    send_all();
    return next;
  }

  void close() noexcept override {
    endpoint_.close();
    items_.clear();
    text_.clear();
  }

 private:
  // A receiver keeps its data when its address changes.
  static SinkStatus status() { return {.incarnation = "webhook"}; }

  // One record, in text_ with the comma before it.
  struct Item {
    std::size_t start;
    std::size_t end;
    // Null for a heartbeat.
    const Event* event;
  };

  void add(const Record& record) override {
    one_.clear();
    json_.write(record, one_);
    if (items_.size() >= max_records_ || text_.size() + one_.size() + 2 > max_size_) send_all();
    const std::size_t start = text_.size();
    text_.append(',');
    text_.append(one_.view());
    items_.push_back({start, text_.size(), event_});
  }

  void send_all() {
    if (!items_.empty()) send(items_);
    items_.clear();
    text_.clear();
  }

  // A refused request is halved until the record at fault stands alone.
  void send(std::span<const Item> items) {
    const std::size_t start = items.front().start + 1;
    const std::string body =
        fmt::format("[{}]", text_.view().substr(start, items.back().end - start));
    const Event* const first = items.front().event;
    const bool insists =
        items.size() == 1 && first != nullptr && !session_.rejects->sets_aside(*first);
    const long status = endpoint_.post(id_of(first, body), body, insists ? first : nullptr);
    session_.receipts->still_working();
    if (status / 100 == 2) return;
    if (items.size() > 1) {
      send(items.first(items.size() / 2));
      send(items.subspan(items.size() / 2));
    } else if (first != nullptr) {
      session_.rejects->reject(*first, RowRefused{fmt::format("the receiver answered {} to {}",
                                                              status, describe_row(*first)),
                                                  "make the receiver take it"});
    }
  }

  // A replay that makes the same message gives it the same id. Loaded rows have no position, and
  // two requests of them can be equal.
  std::string id_of(const Event* first, std::string_view body) {
    const auto position = first == nullptr ? std::nullopt : first->position();
    const std::string place =
        position ? position->text() : fmt::format("{} {}", run_, ++unplaced_requests_);
    return "msg_" + hex(sha256(fmt::format("{} {} {}", session_.epoch.id, place, sha256(body))))
                        .substr(0, 32);
  }

  webhook::Endpoint endpoint_;
  RecordMaker records_;
  RecordJson json_;
  std::size_t max_records_ = 500;
  std::size_t max_size_ = kMiB;
  bool has_been_open_ = false;
  SinkSession session_;
  const Event* event_ = nullptr;
  Buffer one_;
  Buffer text_;
  std::vector<Item> items_;
  std::string run_ = random_id();
  std::uint64_t unplaced_requests_ = 0;
};

}  // namespace

std::unique_ptr<Sink> make_webhook_sink(const Setting& url, const Setting& section) {
  return std::make_unique<WebhookSink>(url, section);
}

}  // namespace tidemark
