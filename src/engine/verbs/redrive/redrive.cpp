#include "engine/verbs/redrive/redrive.h"

#include "copy/key_list.h"
#include "engine/engine.h"
#include "engine/monitor/listed_job.h"
#include "engine/verbs/redrive/letter_file.h"
#include "engine/verbs/redrive/remedies.h"
#include "engine/verbs/redrive/resender.h"
#include "transform/unheld_tables.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kLettersPerSync = 100;
constexpr std::size_t kMostReasonsGiven = 5;
constexpr Duration kPatienceWithLane = 30s;

class Redrive {
 public:
  Redrive(const SinkConfig& sink, const EngineLink& link)
      : name_{sink.name}, link_{link}, file_{sink.dead_letter_file} {}

  void run(VerbReport& report) {
    const std::size_t count = file_.size();
    if (count == 0) {
      report.lines.push_back(fmt::format("sink {} has no dead letters", name_));
      return;
    }
    // A copy has one job at a time.
    wait_for_jobs();
    link_.while_closed(name_, std::bind_front(&Redrive::begin, this));
    wait_for_jobs();
    std::size_t left = 0;
    link_.while_closed(name_, [&](Parts& parts, const Stage&) { left = finish(parts); });
    wait_for_tally(left);
    if (failure_) {
      throw StopError{fmt::format("sink {} has {} dead letters left: {}", name_, left, *failure_),
                      "remove that cause, and run the redrive again"};
    }
    report.left += left;
    report.lines.push_back(fmt::format("sink {}: redrove {} dead letter{}, and {} left", name_,
                                       count, count == 1 ? "" : "s",
                                       left == 1 ? "1 is" : fmt::format("{} are", left)));
    if (left > 0 && reasons_.empty())
      reasons_.push_back(
          fmt::format("sink {}: they were refused again; their file says why", name_));
    std::ranges::move(reasons_, std::back_inserter(report.lines));
  }

 private:
  struct Job {
    std::string id;
    TableName table;
    std::vector<std::size_t> letters;
  };

  void require_working(const SinkFigures& sink) const {
    const bool has_given_up =
        sink.state == LaneState::Retrying && Clock::now() - sink.state_since > kPatienceWithLane;
    if (sink.state != LaneState::Paused && sink.state != LaneState::Parked && !has_given_up) return;
    throw StopError{fmt::format("sink {} is {}{}, and its dead letters stay", name_,
                                lane_state_name(sink.state),
                                sink.failure ? " (" + sink.failure->cause + ")" : ""),
                    "get it going as `tidemark status` says, and run the redrive again"};
  }

  void wait_for_jobs() const {
    link_.repeat([&](Engine& engine) {
      engine.config()->require_sink(name_);
      link_.monitor().with_sink(name_, [&](const SinkFigures& sink) { require_working(sink); });
      return engine.parts().state.read([&](const State& state) {
        return state.sinks.contains(name_) &&
               std::ranges::none_of(state.sinks.at(name_).tables,
                                    [](const auto& copy) { return copy.second.job() != nullptr; });
      });
    });
  }

  // So that the status that follows the command counts what is left, and has the sink open again.
  void wait_for_tally(std::size_t left) const {
    bool is_counted = false;
    for (const Instant end = Clock::now() + 2s;
         !is_counted && Clock::now() < end && sleep_unless_stopped(20ms, link_.stop());) {
      link_.monitor().with_sink(name_, [&](const SinkFigures& sink) {
        is_counted = sink.state != LaneState::Opening && sink.dead_letters.count == left &&
                     sink.dead_letters_seen == sink.dead_letters_total;
      });
    }
  }

  void begin(Parts& parts, const Stage& stage) {
    const SinkConfig& sink = *stage.find_lane(name_);
    const SinkConfig held = parts.state.read(
        [&](const State& state) { return without_tables(sink, unheld_problems(sink, state)); });
    Remedies remedies{stage, held,
                      lane_record(parts.state, name_).value_or(LaneRecord{}).can_be_rebuilt};
    try {
      Resender resender{parts, stage, sink, link_.stop()};
      sort_and_send(remedies, resender);
    } catch (const RetryError& error) {
      failure_ = error.what();
    } catch (const StopError& error) {
      failure_ = error.cause();
    }
    if (failure_ || remedies.readings().empty()) return;
    parts.state.edit_lane(name_, [](LaneRecord& lane) { lane.skipped_rows.insert(kEveryRowRead); });
    for (const auto& [table, reading] : remedies.readings())
      enter_job(parts, stage, table, reading);
    parts.state.save();
  }

  void sort_and_send(Remedies& remedies, Resender& resender) {
    std::vector<std::size_t> sent;
    const auto settle = [&] {
      resender.settle();
      for (const std::size_t number : std::exchange(sent, {})) file_.mark_done(number);
    };
    file_.for_each([&](std::size_t number, const std::string& line) {
      std::unique_ptr<Batch> event;
      std::unique_ptr<Batch> departure;
      try {
        const Letter letter{line};
        departure = remedies.departure(letter);
        event = remedies.choose(number, letter);
      } catch (const StopError& error) {
        note_staying(error.what());
        return;
      }
      if (!event) {
        if (departure) resender.send(std::move(departure));
        return;
      }
      resender.send(std::move(event));
      sent.push_back(number);
      if (sent.size() >= kLettersPerSync) settle();
    });
    settle();
  }

  void note_staying(std::string_view why) {
    std::string reason = fmt::format("sink {}: a dead letter stays: {}", name_, why);
    if (reasons_.size() < kMostReasonsGiven && std::ranges::count(reasons_, reason) == 0)
      reasons_.push_back(std::move(reason));
  }

  void enter_job(Parts& parts, const Stage& stage, const TableName& table,
                 const Remedies::Reading& reading) {
    using Extent = Remedies::Reading::Extent;
    CopyJob job{.id = parts.runner.random_id()};
    if (reading.extent == Extent::Keys) {
      job.keys_file = fmt::format("repair-{}.keys", job.id);
      std::string list = fmt::format("{}\n", kKeyListHeader);
      for (const std::string& key : reading.keys) list += KeyList::line_for(key);
      replace_file(stage.config->state_dir / job.keys_file, list);
    } else if (reading.extent == Extent::Backfill) {
      job.removal = Removal::InMirrors;
    } else {
      job.placement = CopyJob::Placement::Snapshot;
      job.required = true;
      job.removal = Removal::Truncate;
    }
    bool is_entered = false;
    parts.state.edit_copy({name_, table}, stage.epoch, [&](CopyRecord& copy) {
      is_entered = copy.job() == nullptr && !copy.is_left_out();
      if (is_entered) copy.state = job;
    });
    if (is_entered) {
      jobs_.push_back({job.id, table, reading.letters});
      if (reading.extent == Extent::Keys) {
        std::ranges::copy(reading.removals, std::back_inserter(jobs_.back().letters));
      } else if (!reading.removals.empty()) {
        note_staying("a backfill cannot remove its row from this sink");
      }
      return;
    }
    if (!job.keys_file.empty()) remove_file(stage.config->state_dir / job.keys_file);
    note_staying(fmt::format("another job has begun to read {}", table.text()));
  }

  // A job that has given way to another has ended with that one, which read the whole table.
  std::size_t finish(Parts& parts) {
    for (const Job& job : jobs_) {
      const std::optional<std::string> failure = parts.monitor.job_news(job.id).failure;
      const bool is_following = parts.state.read([&](const State& state) {
        const CopyRecord* const copy = state.find_copy(name_, job.table);
        return copy != nullptr && copy->job() == nullptr && !copy->is_left_out();
      });
      if (failure) failure_ = failure;
      if (failure || !is_following) continue;
      for (const std::size_t number : job.letters) file_.mark_done(number);
    }
    parts.state.edit_lane(name_, [](LaneRecord& lane) { lane.skipped_rows.erase(kEveryRowRead); });
    parts.state.save();
    return file_.remove_done();
  }

  std::string name_;
  const EngineLink& link_;
  LetterFile file_;
  std::vector<Job> jobs_;
  std::vector<std::string> reasons_;
  std::optional<std::string> failure_;
};

}  // namespace

void redrive(const std::string& sink, const EngineLink& link, VerbReport& report) {
  const std::shared_ptr<const Config> config = link.monitor().config();
  const std::size_t first_line = report.lines.size();
  const std::uint64_t left_before = report.left;
  run_as_job(link.monitor(), {.kind = JobKind::Redrive, .sink = sink}, [&](JobReport& job) {
    Redrive{config->sink_named(sink), link}.run(report);
    job.faults = report.left - left_before;
    job.detail = report.lines.at(first_line);
  });
}

}  // namespace tidemark
