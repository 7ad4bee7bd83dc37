#include "engine/verbs/redrive/resender.h"

#include "engine/verbs/engine_link.h"
#include "state/side_items.h"
#include "transform/sink_view.h"

namespace tidemark {
namespace {

// The lane's stream waits meanwhile.
constexpr Duration kPatienceWithSink = std::chrono::seconds{30};

}  // namespace

Resender::Resender(Parts& parts, const Stage& stage, SinkConfig sink, std::stop_token stop)
    : parts_{parts},
      stage_{stage},
      sink_{std::move(sink)},
      stop_{std::move(stop)},
      letters_{sink_} {
  sink_.sets_rows_aside = true;
}

void Resender::open() {
  SinkContext context = parts_.state.read([this](const State& state) {
    return context_for(*stage_.config, *stage_.survey, sink_, state, stop_);
  });
  context.notes = sink_notes(parts_.items, sink_);
  context.routes = route_notes(parts_.items, sink_);
  parts_.items.require_lease();
  const SinkStatus status = sink_.sink->open(context);
  const LaneRecord lane = lane_record(parts_.state, sink_.name).value_or(LaneRecord{});
  // To start such a sink would wipe out the evidence that its lane plans by.
  if (!lane.epoch || lane.incarnation != status.incarnation ||
      (status.epoch && status.epoch != lane.epoch))
    throw RetryError{"its lane has yet to take up the destination as it is now"};
  sink_.sink->start({.epoch = *lane.epoch,
                     .receipts = this,
                     .source = this,
                     .rejects = this,
                     .require_lease = [this] { parts_.items.require_lease(); },
                     .stop = stop_});
}

void Resender::send(std::shared_ptr<const Batch> batch) {
  if (stop_.stop_requested()) throw Cancelled{};
  if (sent_ == 0) open();
  parts_.items.require_lease();
  const std::span<const Event> events = batch->events();
  sink_.sink->write(
      {.id = ++sent_, .events = {events.begin(), events.end()}, .batch = std::move(batch)});
  sink_.sink->advance();
}

void Resender::settle() {
  while (durable_ < sent_) {
    sleep_or_cancel(std::chrono::milliseconds{2}, stop_);
    parts_.items.require_lease();
    sink_.sink->advance();
    retrying("nothing has become durable", nullptr);
  }
  sync();
}

void Resender::durable_through(BatchId batch) {
  if (batch > durable_) still_working();
  durable_ = std::max(durable_, batch);
}

void Resender::retrying(std::string_view why, const Event* /*refused*/) {
  if (Clock::now() - moved_at_ > kPatienceWithSink) throw RetryError{std::string{why}};
}

void Resender::reject(const Event& event, const RowRefused& refusal) {
  letters_.add(event, refusal.cause());
  parts_.monitor.with_sink(sink_.name, [](SinkFigures& sink) { ++sink.dead_letters_total; });
}

std::optional<Row> Resender::complete(const Event& event, const std::vector<std::size_t>& holes) {
  if (holes.empty()) return event.new_row;
  throw RowRefused{"it lacks a value that its update left unchanged", "send the row yourself"};
}

}  // namespace tidemark
