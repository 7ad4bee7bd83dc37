#include "engine/control.h"

#include <utility>

#include "core/error.h"

namespace tidemark {

void Control::submit(const std::shared_ptr<Ticket>& ticket) {
  const std::scoped_lock lock{mutex_};
  std::erase_if(waiting_, [](const std::weak_ptr<Ticket>& other) { return other.expired(); });
  waiting_.emplace_back(ticket);
  wakeup_.notify();
}

bool Control::serve(Engine& engine) {
  std::unique_lock lock{mutex_};
  std::deque<std::weak_ptr<Ticket>> tickets = std::exchange(waiting_, {});
  lock.unlock();
  const auto served = std::erase_if(tickets, [&](const std::weak_ptr<Ticket>& entry) {
    const std::shared_ptr<Ticket> ticket = entry.lock();
    try {
      const auto answer = ticket ? ticket->request(engine) : std::nullopt;
      if (answer) ticket->outcome.set_value(*answer);
      return answer || !ticket;
    } catch (const StopError&) {
      ticket->outcome.set_exception(std::current_exception());
    } catch (const RetryError& error) {
      ticket->outcome.set_exception(std::make_exception_ptr(StopError{error.what(), "try again"}));
    }
    return true;
  });
  lock.lock();
  waiting_.insert(waiting_.begin(), tickets.begin(), tickets.end());
  return served > 0;
}

}  // namespace tidemark
