#include "engine/stage.h"

#include <utility>

namespace tidemark {

void StageBoard::notify_all() const {
  for (const Wakeup* const wakeup : subscribers_) wakeup->notify();
}

void StageBoard::post(std::shared_ptr<const Stage> stage) {
  const std::scoped_lock lock{mutex_};
  stage_.swap(stage);
  notify_all();
}

std::shared_ptr<const Stage> StageBoard::stage() const {
  const std::scoped_lock lock{mutex_};
  return stage_;
}

void StageBoard::subscribe(const Wakeup& wakeup) {
  const std::scoped_lock lock{mutex_};
  subscribers_.insert(&wakeup);
}

void StageBoard::unsubscribe(const Wakeup& wakeup) {
  const std::scoped_lock lock{mutex_};
  subscribers_.erase(&wakeup);
}

void StageBoard::set_capturing(bool is_capturing) {
  const std::scoped_lock lock{mutex_};
  if (is_capturing_.exchange(is_capturing) != is_capturing) notify_all();
}

void StageBoard::report_trial(const std::string& lane, bool is_ready) {
  const std::scoped_lock lock{mutex_};
  if (!stage_ || !stage_->trial) return;
  trials_[lane] = is_ready;
  notify_all();
}

std::map<std::string, bool> StageBoard::trials() const {
  const std::scoped_lock lock{mutex_};
  return trials_;
}

void StageBoard::hand_out(const std::shared_ptr<const StreamStart>& start, Instant now) {
  const std::scoped_lock lock{mutex_};
  handed_out_at_ = now;
  std::erase_if(trials_, [](const auto& trial) { return !trial.second; });
  for (const auto& trial : trials_) starts_[trial.first] = {start, trials_.size()};
  trials_.clear();
}

void StageBoard::withdraw_untaken_starts(Instant now) {
  const std::scoped_lock lock{mutex_};
  if (now - handed_out_at_ > std::chrono::seconds{5}) starts_.clear();
}

StageBoard::SharedStart StageBoard::take_start(const std::string& lane) {
  const std::scoped_lock lock{mutex_};
  auto entry = starts_.extract(lane);
  return entry ? std::move(entry.mapped()) : SharedStart{};
}

void StageBoard::report_gap(std::string explanation) {
  const std::scoped_lock lock{mutex_};
  gap_ = std::move(explanation);
  notify_all();
}

std::optional<std::string> StageBoard::take_gap() {
  const std::scoped_lock lock{mutex_};
  return std::exchange(gap_, std::nullopt);
}

void StageBoard::set_dropped_slot(std::optional<std::string> reason) {
  const std::scoped_lock lock{mutex_};
  dropped_slot_ = std::move(reason);
}

std::optional<std::string> StageBoard::dropped_slot() const {
  const std::scoped_lock lock{mutex_};
  return dropped_slot_;
}

}  // namespace tidemark
