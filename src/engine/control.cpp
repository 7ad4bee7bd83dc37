#include "engine/control.h"

#include <utility>

#include "core/error.h"
#include "os/file.h"

namespace tidemark {

void Control::submit(const std::shared_ptr<Ticket>& ticket) {
  const std::scoped_lock lock{mutex_};
  std::erase_if(waiting_, [](const std::weak_ptr<Ticket>& other) { return other.expired(); });
  waiting_.emplace_back(ticket);
}

std::shared_ptr<Control::Ticket> Control::take() {
  const std::scoped_lock lock{mutex_};
  std::shared_ptr<Ticket> ticket;
  for (; !ticket && !waiting_.empty(); waiting_.pop_front()) ticket = waiting_.front().lock();
  return ticket;
}

BackfillStatus Control::status(const std::string& id) const {
  const std::scoped_lock lock{mutex_};
  const auto found = statuses_.find(id);
  return found == statuses_.end() ? BackfillStatus{.phase = "waiting for the pipeline to stream"}
                                  : found->second;
}

void Control::serve(const std::function<std::string(const BackfillRequest&)>& answer) {
  const std::shared_ptr<Ticket> ticket = take();
  if (!ticket) return;
  try {
    ticket->outcome.set_value(answer(ticket->request));
  } catch (const FileError&) {
    submit(ticket);
    throw;
  } catch (const RetryError&) {
    submit(ticket);
    throw;
  } catch (const StopError&) {
    ticket->outcome.set_exception(std::current_exception());
  }
}

void Control::update(const std::string& id, BackfillStatus status) {
  const std::scoped_lock lock{mutex_};
  statuses_[id] = std::move(status);
}

void Control::awaits_loads(const std::string& id) {
  const std::scoped_lock lock{mutex_};
  statuses_[id] = {.phase = "loading"};
  awaiting_loads_.insert(id);
}

// A backfill that the new session no longer lists has given way to a load, or to another.
void Control::loads_are_done(const std::set<std::string>& going_on) {
  const std::scoped_lock lock{mutex_};
  for (auto& [id, status] : statuses_) {
    if (status.ended || going_on.contains(id)) continue;
    // A load that was asked for may be among those backfills.
    if (awaiting_loads_.contains(id) && !going_on.empty()) continue;
    status.ended = true;
    if (awaiting_loads_.erase(id) == 0)
      status.failure = "the pipeline has had to read the whole table again instead";
  }
}

}  // namespace tidemark
