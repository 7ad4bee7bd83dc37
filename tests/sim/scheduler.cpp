#include "sim/scheduler.h"

#include <sys/eventfd.h>

#include <set>
#include <vector>

#include "core/error.h"

namespace tidemark::sim {
namespace {

struct Notifications {
  std::set<int> pending;
  int latest = -1;
};

Notifications& notifications() {
  static Notifications instance;
  return instance;
}

}  // namespace

class Scheduler::Handle final : public Task {
 public:
  Handle(std::list<Entry>& tasks, std::list<Entry>::iterator entry)
      : tasks_{tasks}, entry_{entry} {}
  ~Handle() override {
    ensure(!entry_->is_running, "no task is ended while it yields");
    tasks_.erase(entry_);
  }

 private:
  std::list<Entry>& tasks_;
  std::list<Entry>::iterator entry_;
};

Scheduler::Scheduler(Random& random, std::function<void()> after_step)
    : random_{random}, after_step_{std::move(after_step)} {
  notifications() = {};
}

std::unique_ptr<Runner::Task> Scheduler::start(Step step, const Wakeup& wakeup) {
  wakeup.notify();
  return std::make_unique<Handle>(
      tasks_, tasks_.insert(tasks_.end(), {std::move(step), notifications().latest, now_}));
}

Timestamp Scheduler::wall_clock() const {
  return std::chrono::sys_days{std::chrono::year{2025} / 1 / 1} +
         std::chrono::floor<Timestamp::duration>(now_.time_since_epoch());
}

bool Scheduler::take_turn(Instant limit) {
  std::set<int>& notified = notifications().pending;
  Instant first = Instant::max();
  std::vector<Entry*> ready;
  for (Entry& task : tasks_) {
    const Instant at =
        std::max({now_, task.starved_until, notified.contains(task.wakeup) ? now_ : task.due});
    if (task.is_running || at > first) continue;
    if (std::exchange(first, at) != at) ready.clear();
    ready.push_back(&task);
  }
  if (is_frozen_ || ready.empty() || first > limit) return false;

  Entry& task = *ready[random_.below(ready.size())];
  now_ = first + std::chrono::microseconds{random_.between(10, 400)};
  notified.erase(task.wakeup);
  ++steps_;
  ++depth_;
  task.is_running = true;
  task.due = task.step(now_).at;
  task.is_running = false;
  --depth_;
  if (random_.one_in(40)) task.starved_until = now_ + std::chrono::milliseconds{random_.below(150)};
  after_step_();
  return true;
}

void Scheduler::run_for(Duration duration, const Condition& is_done) {
  horizon_ = now_ + duration;
  while (!(is_done && is_done())) {
    if (take_turn(horizon_)) continue;
    if (!is_frozen_) now_ = std::max(now_, horizon_);
    return;
  }
}

void Scheduler::yield() {
  if (depth_ == 0 || !random_.one_in(6)) return;
  const Instant limit = now_ + std::chrono::milliseconds{20};
  for (std::size_t turns = random_.below(8); turns > 0 && take_turn(limit);) --turns;
}

// A step that runs inside another's would block that one too.
void Scheduler::block_until(const Condition& is_done) {
  for (bool goes_on = depth_ == 1; goes_on;) goes_on = !is_done() && take_turn(horizon_);
}

bool Scheduler::allows_effect() {
  if (effects_left_ && (*effects_left_)-- == 0) is_frozen_ = true;
  return !is_frozen_;
}

void Scheduler::thaw() {
  is_frozen_ = false;
  effects_left_.reset();
}

}  // namespace tidemark::sim

// Stands in for the C library's, so that the scheduler sees each Wakeup::notify().
extern "C" int eventfd_write(int descriptor, eventfd_t /*value*/) {  // NOLINT(*-parameter-name)
  auto& notifications = tidemark::sim::notifications();
  notifications.pending.insert(notifications.latest = descriptor);
  return 0;
}
