#include "engine/plan/copy_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "core/names.h"
#include "engine/plan/locators.h"
#include "sinks/sink.h"

namespace tidemark {
namespace {

// Why the rows that a record describes do not lead on to today's stream.
struct CopyBreak {
  std::string_view reason;
  bool is_drift = false;
  // The sink may hold rows that the source lacks.
  bool leaves_rows = true;
};

std::optional<CopyBreak> find_break(const CopyRecord& then, const CopyIdentity& now) {
  const CopyIdentity& before = then.identity;
  if (before.relation != now.relation) return CopyBreak{"was replaced", !then.is_left_out()};
  if (before.listing != now.listing)
    return CopyBreak{"was affected by a change to the publication", !then.is_left_out()};
  if (before.rename != now.rename) return CopyBreak{"has another destination"};
  if (before.variant != now.variant)
    return CopyBreak{"is to be written in another form or place", false, then.is_left_out()};
  if (then.is_left_out()) return CopyBreak{"was left out for a while"};
  return std::nullopt;
}

// The part of a log's digest of rules that is about its expressions. Empty if it has none.
std::string_view expressions_in(const CopyIdentity& identity) {
  const std::string_view rules = identity.rules;
  return rules.substr(std::min(rules.find('/'), rules.size()));
}

// Once a name means another column, rows that were sent may no longer pass the filter, or have
// other computed values, keys or routes.
std::optional<Drift> drift_of_inputs(const CopyIdentity& before, const LaneFacts::Copy& copy) {
  for (const auto& [name, number] : copy.identity.inputs) {
    const auto then = before.inputs.find(name);
    if (then == before.inputs.end() || then->second == number) continue;
    return Drift{
        fmt::format("has another column named {}, which the sink now reads",
                    display_identifier(name)),
        copy.is_filtered || before.locators.contains(name) || copy.identity.locators.contains(name)
            ? Removal::Everywhere
            : Removal::None};
  }
  return std::nullopt;
}

// Whether a renamed table's unread changes may bring rows that DDL has since removed.
bool may_have_stale_changes(const CopyRecord& former) {
  return former.is_incomplete() || (former.new_drift && former.new_drift->removal != Removal::None);
}

CopyJob required_job(CopyJob::Placement placement, Removal removal, std::string id) {
  return {.id = std::move(id), .placement = placement, .required = true, .removal = removal};
}

class CopyPlanner {
 public:
  CopyPlanner(const LaneFacts& facts, const SinkVerdict& verdict, SinkRecord& record,
              PlanNews& news)
      : facts_{facts}, verdict_{verdict}, record_{record}, news_{news} {}

  void plan() {
    if (!mirrors()) note_former_copies();
    std::set<TableName> followed;
    for (const LaneFacts::Copy& copy : facts_.copies) {
      followed.insert(copy.name);
      plan_copy(copy);
      plan_rebuild(copy, record_.tables.at(copy.name));
    }
    leave_out_others(followed, record_);
    // What the sink's names mean is recorded under a table's present name alone.
    for (auto& [name, entry] : record_.tables) {
      if (!followed.contains(name) && heir_of_inputs(entry) != nullptr)
        entry.identity.inputs.clear();
    }
  }

 private:
  // What has been found out about one copy.
  struct Need {
    bool is_due = false;
    // The copy's rows can stay readable while they are replaced.
    bool may_stay = true;
    Removal removal = Removal::None;
    // See CopyJob.
    bool precedes_stream = false;
  };

  [[nodiscard]] bool mirrors() const { return facts_.capabilities.mirrors_tables; }
  [[nodiscard]] TableStatus there(const LaneFacts::Copy& copy) const { return facts_.there(copy); }

  void plan_copy(const LaneFacts::Copy& copy) {
    const auto [found, is_first] = record_.tables.try_emplace(copy.name);
    CopyRecord& entry = found->second;
    if (copy.former_identity && copy.former_identity->variant == entry.identity.variant) {
      entry.identity.rename = copy.identity.rename;
      entry.identity.variant = copy.identity.variant;
      entry.identity.place = copy.identity.place;
    }
    const bool was_due = entry.is_untouched() && facts_.snapshot != SnapshotMode::Never;
    const bool is_recorded = !is_first && !entry.is_untouched();
    Need need = is_recorded ? carry_on(copy, entry) : Need{.is_due = was_due, .may_stay = false};
    if (!is_recorded) entry = {};
    entry.had_other_rules |= is_recorded && !mirrors() &&
                             expressions_in(entry.identity) != expressions_in(copy.identity);
    entry.identity = copy.identity;
    entry.new_drift.reset();
    entry.was_renamed = false;
    if (entry.announced_shape.empty() || copy.shape_digest.empty())
      entry.announced_shape = copy.shape_digest;

    if (CopyJob* const job = entry.job(); job != nullptr && job->is_load()) {
      if (job->point == Lsn{}) refuse_to_empty_if_shared(copy);
      return;
    }
    const bool is_on_its_way = entry.job() != nullptr && entry.job()->required;
    need.is_due = need.is_due || verdict_.after_gap ||
                  (facts_.loads_everything() && !entry.copied_at && !is_on_its_way) ||
                  (facts_.snapshot == SnapshotMode::WithNewSlot && verdict_.has_new_stream);
    if (!need.is_due || !(facts_.may_copy || was_due)) return;
    const bool replaces = is_recorded || verdict_.holds_unrecorded_rows || copy.former_identity;
    if (is_first && !verdict_.has_new_stream) {
      plan_added_copy(copy, need, replaces, entry);
    } else {
      entry.state = choose_job(copy, need, replaces, false);
    }
  }

  // For a table that the sink is given in the middle of the stream.
  void plan_added_copy(const LaneFacts::Copy& copy, const Need& need, bool replaces,
                       CopyRecord& entry) const {
    const auto former = former_copies_.find(copy.identity.relation);
    const bool had_other_name = former != former_copies_.end();
    const CopyJob job = choose_job(copy, need, replaces || (had_other_name && former->second),
                                   facts_.pipeline_has_copied);
    entry.state = job;
    // A log is owed nothing from before it was given the table. In a mirror, those changes could
    // leave rows that DDL has since removed.
    if (job.removal == Removal::None && !had_other_name && job.is_load() != mirrors())
      entry.skip_below = facts_.source_end;
  }

  // A new place is full only once a job that began after it was made has ended.
  void plan_rebuild(const LaneFacts::Copy& copy, CopyRecord& entry) {
    const TableStatus held = there(copy);
    const bool is_needed = held.needs_rebuild && facts_.on_drift != OnDrift::Warn;
    if (is_needed && (entry.rebuild.empty() || entry.rebuild == held.rebuild))
      entry.rebuild = facts_.fresh_id;
    if (entry.rebuild.empty()) return;
    CopyJob* const job = entry.job();
    if (!held.rebuild_obstacle.empty()) {
      news_.warnings.push_back(fmt::format("sink {}: {} cannot be rebuilt: {}", facts_.name,
                                           copy.name.text(), held.rebuild_obstacle));
      news_.failed_jobs[std::exchange(entry.rebuild, {})] = held.rebuild_obstacle;
      if (job != nullptr && !job->must_finish()) entry.state = CopyRecord::Following{};
    } else if (entry.rebuild != held.rebuild) {
      if (!copy.is_by_key || (job != nullptr && job->is_load())) {
        entry.state =
            required_job(CopyJob::Placement::Snapshot, Removal::Truncate, facts_.fresh_id);
      } else if (is_needed || (job != nullptr && job->must_finish())) {
        backfill(entry, Removal::None);
      } else {
        entry.state = CopyJob{.id = entry.rebuild, .rate = job != nullptr ? job->rate : 0};
      }
    }
  }

  // The copy that the record's table has now, under whatever name. Null if there is none, or the
  // record does not say which columns the sink's names meant.
  [[nodiscard]] const LaneFacts::Copy* heir_of_inputs(const CopyRecord& former) const {
    if (former.identity.inputs.empty()) return nullptr;
    const auto now = std::ranges::find_if(facts_.copies, [&](const LaneFacts::Copy& copy) {
      return copy.identity.relation == former.identity.relation;
    });
    return now == facts_.copies.end() ? nullptr : &*now;
  }

  // If the sink's names mean other columns now, its unread changes are judged by the earlier ones.
  void note_former_copy(const CopyRecord& former) {
    const LaneFacts::Copy* const now = heir_of_inputs(former);
    former_copies_[former.identity.relation] |=
        may_have_stale_changes(former) ||
        (now != nullptr && !now->is_outbox && drift_of_inputs(former.identity, *now));
  }

  // Before any copy is planned, since that gives a replaced table's record to its successor.
  void note_former_copies() {
    for (const auto& [name, entry] : record_.tables) {
      if (entry.is_left_out()) note_former_copy(entry);
    }
    for (const LaneFacts::Copy& copy : facts_.copies) {
      const auto then = record_.tables.find(copy.name);
      if (then != record_.tables.end() && then->second.identity.relation != copy.identity.relation)
        note_former_copy(then->second);
    }
  }

  [[nodiscard]] CopyJob choose_job(const LaneFacts::Copy& copy, const Need& need, bool replaces,
                                   bool is_added) const {
    using Placement = CopyJob::Placement;
    const Removal emptying = replaces ? Removal::Truncate : Removal::None;
    if (need.precedes_stream) {
      CopyJob load = required_job(Placement::Snapshot, emptying, facts_.fresh_id);
      load.precedes_stream = true;
      return load;
    }
    if (copy.is_by_key && mirrors() && need.may_stay && !there(copy).needs_order &&
        !there(copy).lost) {
      if (need.removal != Removal::None) refuse_to_empty_if_shared(copy);
      return required_job(Placement::InStream, need.removal, facts_.fresh_id);
    }
    // A snapshot holds its lane's cursor, so a mirror that was let go during one would be again.
    const bool must_follow = verdict_.was_let_go && mirrors() && !there(copy).needs_order;
    if (copy.is_by_key && (is_added || must_follow || facts_.snapshot == SnapshotMode::Online))
      return required_job(Placement::InStream, emptying, facts_.fresh_id);
    if (replaces) refuse_to_empty_if_shared(copy);
    return required_job(Placement::Snapshot, emptying, facts_.fresh_id);
  }

  // Before anything is changed. Whether a place that was lost must be emptied is for the sink to
  // say.
  void refuse_to_empty_if_shared(const LaneFacts::Copy& copy) const {
    if (!there(copy).shared || there(copy).lost || !copy.is_by_key ||
        !(verdict_.intact || verdict_.after_gap))
      return;
    throw shared_destination(copy.name, "its place in sink " + facts_.name,
                             "it must be loaded again, and others' rows cannot be told from ours");
  }

  // An outbox's rows are events that the sink has had. But a table that replaces one may have been
  // written before the stream carried it.
  [[nodiscard]] bool has_had_its_events(const LaneFacts::Copy& copy,
                                        const CopyRecord& before) const {
    return copy.is_outbox && !before.is_left_out() &&
           (before.identity.relation == copy.identity.relation || facts_.streams_new_tables ||
            facts_.is_cleaner);
  }

  // The server streams nothing of a table that is not published, and an outbox's rows do not tell
  // which events those were. True if it is a new table that may have been published late.
  bool note_missed_events(const LaneFacts::Copy& copy, const CopyRecord& record) {
    const CopyIdentity& before = record.identity;
    const bool is_replaced = before.relation != copy.identity.relation;
    // An outbox that only left the config for a while is owed no events of that time.
    if (!copy.is_outbox || facts_.is_cleaner || facts_.streams_new_tables || verdict_.after_gap ||
        before.listing == copy.identity.listing || (record.is_left_out() && !is_replaced))
      return false;
    const bool is_late = is_replaced && !copy.is_listed_since_named;
    const bool has_other_options = (before.listing ^ copy.identity.listing) >> 32U != 0;
    if (is_replaced && !is_late && !has_other_options) return false;
    const std::string reason = fmt::format(
        "{} (noticed at {})",
        is_late ? "it was replaced, and not by one transaction that also published the new table. "
                  "Events of that time may be missing, repeated or out of order"
                : "its publication was altered, or it had another name for a while. Events that "
                  "were inserted into an unpublished table meanwhile were never streamed",
        facts_.source_end.text());
    record_.lane.missed_events.try_emplace(copy.name.text(), reason);
    news_.warnings.push_back(fmt::format("sink {} may lack events of outbox {}: {}", facts_.name,
                                         copy.name.text(), reason));
    return is_late;
  }

  // For a table that the sink has had before.
  Need carry_on(const LaneFacts::Copy& copy, CopyRecord& entry) {
    entry.new_drift = drift_with_locators(entry, copy.identity);
    const CopyRecord before = entry;
    std::optional<CopyBreak> broken = find_break(before, copy.identity);
    if (has_had_its_events(copy, before)) broken.reset();
    const bool is_published_late = note_missed_events(copy, before);
    // In a table that has replaced an outbox, an old event's key may be a new event's. So the
    // cleaner skips the old events. No log skips any: see CopyQueue::follow().
    if (copy.is_outbox && before.identity.relation != copy.identity.relation &&
        !facts_.streams_new_tables)
      entry.skip_below = facts_.source_end;
    const bool has_lost_rows = verdict_.intact && !is_lost_log(copy) && lost_its_rows(copy, before);
    if (verdict_.intact && !verdict_.was_let_go && !broken && !has_lost_rows) {
      follow_on(copy, entry);
      return {.removal = Removal::Everywhere};
    }
    Need need = start_over(copy, entry, broken);
    need.precedes_stream =
        is_published_late ||
        (before.job() != nullptr && before.job()->precedes_stream && !verdict_.after_gap);
    if (!verdict_.intact || verdict_.was_let_go || has_lost_rows) {
      need.is_due = need.is_due || mirrors();
      need.may_stay = need.may_stay && !has_lost_rows &&
                      (verdict_.intact || (verdict_.after_gap && verdict_.is_same_sink));
      need.removal = std::max(need.removal, Removal::Everywhere);
    }
    if (broken && !verdict_.after_gap) {
      report_break(copy, *broken, need, entry);
    } else if (has_lost_rows && !before.is_incomplete()) {
      warn(fmt::format("sink {} has lost rows of {}", facts_.name, copy.name.text()), mirrors());
    }
    return need;
  }

  // What was sent so far no longer counts.
  Need start_over(const LaneFacts::Copy& copy, CopyRecord& entry,
                  const std::optional<CopyBreak>& broken) const {
    const CopyIdentity& before = entry.identity;
    const CopyJob* const job = entry.job();
    const bool is_in_same_place = before.rename == copy.identity.rename &&
                                  (before.place ? before.place == copy.identity.place
                                                : before.variant == copy.identity.variant);
    Need need{.is_due = entry.is_incomplete(),
              .may_stay = is_in_same_place && (job == nullptr || !job->is_load()),
              .removal = std::max(job != nullptr && job->required ? job->removal : Removal::None,
                                  entry.new_drift.value_or(Drift{}).removal)};
    if (broken) {
      // Whatever `snapshot` says, a column that is now hidden must go.
      need.is_due = need.is_due || (before.rules != copy.identity.rules && mirrors()) ||
                    (broken->is_drift && facts_.on_drift == OnDrift::Backfill);
      // Nothing else can bring the events that a new outbox got before the stream carried it.
      need.is_due = need.is_due || (copy.is_outbox && before.relation != copy.identity.relation &&
                                    facts_.snapshot != SnapshotMode::Never);
      // A row that only the old filter passed may be deleted before the job reaches it.
      if (copy.is_filtered && mirrors()) need.removal = std::max(need.removal, Removal::InMirrors);
      if (broken->leaves_rows || entry.drift_left_rows)
        need.removal = std::max(need.removal, Removal::Everywhere);
    }
    entry.state = CopyRecord::Following{};
    entry.copied_at.reset();
    entry.mark.reset();
    entry.fill_below = {};
    if (!verdict_.intact) entry.skip_below = {};
    return need;
  }

  void report_break(const LaneFacts::Copy& copy, const CopyBreak& broken, const Need& need,
                    CopyRecord& entry) {
    if (broken.is_drift) {
      stop_if_asked(copy, broken.reason);
      news_.drifted.insert(copy.name);
      entry.drift = wrong_since_now(broken.reason);
      entry.drift_left_rows = mirrors();
    }
    warn(fmt::format("sink {}: {} {}", facts_.name, copy.name.text(), broken.reason), need.is_due);
  }

  // The stream leads on from the sink's rows, unless they have drifted.
  void follow_on(const LaneFacts::Copy& copy, CopyRecord& entry) {
    std::optional<Drift> drift = worse(drift_of_inputs(entry.identity, copy), entry.new_drift);
    // A backfill deletes a mirror's rows that fail the filter, but may not show a log their keys.
    if (drift && drift->may_change_values() && copy.is_filtered && !mirrors())
      drift->removal = std::max(drift->removal, Removal::Everywhere);
    if (const std::string why = there(copy).outdated_by; !why.empty())
      drift = worse(Drift{.reason = why, .only_mirrors = true}, drift);
    if (drift && drift->only_mirrors && !mirrors()) drift.reset();
    CopyJob* const job = entry.job();
    if (job != nullptr && job->is_load()) {
      keep_what_resumes(copy, drift, *job);
      return;
    }
    if (drift) follow_drift(copy, *drift, entry);
    if (is_lost_log(copy)) refill_log(copy, entry);
  }

  void keep_what_resumes(const LaneFacts::Copy& copy, const std::optional<Drift>& drift,
                         CopyJob& load) {
    if (!drift && copy.is_by_key && !there(copy).needs_order && !is_lost_log(copy) &&
        facts_.can_resume(copy.id, load.cursor))
      return;
    if (!copy.is_by_key && !load.cursor.empty()) {
      news_.warnings.push_back(
          fmt::format("sink {}: {} has no key to mend rows by, so its load starts over",
                      facts_.name, copy.name.text()));
    }
    load.cursor.clear();
    // A shared table cannot be emptied. All its pages are read again instead, and the stream from
    // the first snapshot's point removes whatever has been deleted since.
    if (!copy.is_by_key || !there(copy).shared || (drift && drift->removal != Removal::None))
      load.point = {};
  }

  [[nodiscard]] bool is_lost_log(const LaneFacts::Copy& copy) const {
    return !mirrors() && there(copy).lost;
  }

  void backfill(CopyRecord& entry, Removal removal) const {
    const CopyJob* const job = entry.job();
    const Removal owed = job != nullptr && job->required ? job->removal : Removal::None;
    entry.state =
        required_job(CopyJob::Placement::InStream, std::max(removal, owed), facts_.fresh_id);
  }

  // Without a key, only a truncate keeps the rows that the sink still has from arriving twice.
  void read_again(const LaneFacts::Copy& copy, Removal removal, CopyRecord& entry) const {
    if (copy.is_by_key) {
      backfill(entry, removal);
      return;
    }
    entry.state = required_job(CopyJob::Placement::Snapshot, Removal::Truncate, facts_.fresh_id);
    entry.copied_at.reset();
  }

  void refill_log(const LaneFacts::Copy& copy, CopyRecord& entry) {
    const CopyJob* const job = entry.job();
    if (job != nullptr ? job->is_load() : facts_.loads_everything() && !entry.copied_at) return;
    const bool refills =
        copy.gets_every_operation && !copy.is_outbox && facts_.snapshot != SnapshotMode::Never;
    news_.warnings.push_back(
        fmt::format("sink {} has lost rows of {}; {}", facts_.name, copy.name.text(),
                    refills ? "reading it again" : "only changes will follow"));
    if (refills) {
      read_again(copy, Removal::None, entry);
    } else if (copy.is_by_key) {
      entry.drift = "lost its records in the sink";
    }
  }

  [[nodiscard]] bool can_mend_in_place(const LaneFacts::Copy& copy, const Drift& drift) const {
    return copy.is_by_key && !there(copy).needs_order &&
           (!there(copy).shared || drift.removal == Removal::None);
  }

  // The copy counts as wrong until it is verified or backfilled. Neither can be done to an outbox,
  // or to a copy that is not sent every operation.
  void ask_for_check(const LaneFacts::Copy& copy, const Drift& drift, CopyRecord& entry) {
    if (copy.is_outbox || !copy.gets_every_operation) return;
    news_.warnings.push_back(fmt::format(
        "sink {}: {} {}; its copy counts as wrong until `tidemark verify --repair` has checked it",
        facts_.name, copy.name.text(), drift.reason));
    news_.drifted.insert(copy.name);
    entry.drift = wrong_since_now(drift.reason);
  }

  void follow_drift(const LaneFacts::Copy& copy, const Drift& drift, CopyRecord& entry) {
    if (!drift.uncertain) stop_if_asked(copy, drift.reason);
    // A doubt is not worth emptying a table, nor stopping for one that cannot be swept.
    const bool is_mere_doubt = drift.uncertain && drift.only_mirrors;
    if (is_mere_doubt && !can_mend_in_place(copy, drift)) {
      if (drift.must_be_checked) ask_for_check(copy, drift, entry);
      return;
    }
    const bool mends = facts_.on_drift != OnDrift::Warn && !copy.is_outbox;
    news_.warnings.push_back(fmt::format("sink {}: {} {}; {}", facts_.name, copy.name.text(),
                                         drift.reason,
                                         mends ? "reading it again" : "its copy is left as it is"));
    news_.drifted.insert(copy.name);
    if (!mends && !drift.uncertain) {
      entry.drift = wrong_since_now(drift.reason);
      entry.drift_left_rows |= mirrors() && drift.removal != Removal::None;
    }
    if (mends) read_again(copy, drift.removal, entry);
  }

  // A log stays a true record of what was streamed.
  [[nodiscard]] std::string wrong_since_now(std::string_view reason) const {
    return mirrors() ? fmt::format("{} (noticed at {})", reason, facts_.source_end.text()) : "";
  }

  void stop_if_asked(const LaneFacts::Copy& copy, std::string_view reason) const {
    if (facts_.on_drift != OnDrift::Stop) return;
    throw StopError{
        fmt::format("drift: {} {}, which the stream does not carry to sink {}", copy.name.text(),
                    reason, facts_.name),
        R"(run once with on_drift = "backfill" under [source] to mend the copy, or "warn" to leave it)"};
  }

  [[nodiscard]] bool lost_its_rows(const LaneFacts::Copy& copy, const CopyRecord& before) const {
    return there(copy).lost ||
           (facts_.capabilities.records_loads && !copy.is_outbox && there(copy).mark < before.mark);
  }

  void warn(const std::string& loss, bool loads_anyway) {
    news_.warnings.push_back(warning_of_loss(facts_, loss, loads_anyway));
  }

  const LaneFacts& facts_;
  SinkVerdict verdict_;
  SinkRecord& record_;
  PlanNews& news_;
  // For a log sink: the tables that it has had under a name that they have lost, each with whether
  // it may have stale changes under any such name.
  std::map<Oid, bool> former_copies_;
};

}  // namespace

void plan_copies(const LaneFacts& facts, const SinkVerdict& verdict, SinkRecord& record,
                 PlanNews& news) {
  CopyPlanner{facts, verdict, record, news}.plan();
}

std::string warning_of_loss(const LaneFacts& facts, const std::string& loss, bool loads_anyway) {
  return loss + (loads_anyway || facts.loads_everything()
                     ? "; loading again"
                     : "; not loading again, because snapshot is not \"initial\"");
}

CopyJob job_after_unusable_change(bool is_by_key, std::string id) {
  return is_by_key ? required_job(CopyJob::Placement::InStream, Removal::Everywhere, std::move(id))
                   : required_job(CopyJob::Placement::Snapshot, Removal::Truncate, std::move(id));
}

}  // namespace tidemark
