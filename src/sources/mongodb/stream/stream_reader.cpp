#include "sources/mongodb/stream/stream_reader.h"

#include <fmt/core.h>

#include "core/text.h"
#include "format/debezium/mongodb/number_types.h"
#include "os/log.h"
#include "sources/mongodb/values/extended_json.h"

namespace tidemark::mongodb {

using namespace std::chrono_literals;

namespace {

// What the column `_id` leaves out, and Debezium's key needs.
Lsn number_types_of(const Element& id) {
  const bson_type_t type = id.type();
  if (type != BSON_TYPE_DOUBLE && type != BSON_TYPE_DECIMAL128 && type != BSON_TYPE_DOCUMENT)
    return {};
  Buffer json;
  write_extended_json(id, json);
  return Lsn{debezium::NumberTypes::of(as_utf8(json.view())).bits()};
}

}  // namespace

StreamReader::StreamReader(std::shared_ptr<const MongoSurvey> survey, const StreamRequest& request,
                           Purpose purpose)
    : survey_{std::move(survey)},
      purpose_{purpose},
      released_{survey_->start},
      witness_{Bookmark::of(released_).witness},
      announced_{std::max(released_.offset, request.from)},
      thread_{thread_setup(), *request.wakeup, request.stop} {
  if (purpose != Purpose::Verify) log::info("streaming changes from {}", announced_.text());
}

StreamThread::Setup StreamReader::thread_setup() const {
  std::vector<std::string> names;
  names.reserve(survey_->tables.size());
  for (const SurveyedTable& table : survey_->tables) names.push_back(table.shape->name.table);
  return {survey_->source().endpoint,
          survey_->id.started_at,
          {survey_->selection.database(), ChangeStream::ddl_and_changes_to(names),
           std::max(Bookmark::of(released_).entry, ClusterTime::before(announced_)), announced_},
          [survey = survey_](const Change& change) {
            return survey->find(change.database, change.collection) != nullptr;
          }};
}

ChangeReader::Input StreamReader::read(Batcher& out, const Conditions& conditions, Instant now) {
  look_after_source(conditions);
  out.keepalive(announced_);
  if (!conditions.has_room) return Input::More;
  if (taken_ == run_.list.size()) {
    run_ = {};
    taken_ = 0;
    std::optional<Changes> next = thread_.next();
    if (!next) return Input::Drained;
    run_ = std::move(*next);
    if (run_.witness) witness_ = run_.witness;
  }
  for (const std::uint64_t batches = out.batches();
       taken_ < run_.list.size() && out.batches() == batches; ++taken_)
    take(run_.list[taken_], out, now);
  if (taken_ == run_.list.size()) complete_through(run_.complete_through, out);
  return Input::More;
}

Runner::Turn StreamReader::next_turn(Input input, const Conditions& conditions, Instant now) {
  return {input == Input::More && conditions.has_room ? now : now + 500ms};
}

// After an election the former primary may go on answering, with no news.
void StreamReader::look_after_source(const Conditions& conditions) const {
  if (purpose_ != Purpose::Pipeline) return;
  if (survey_->is_suspect) stop_for("a collection has been dropped or renamed");
  const std::optional<SourceHealth>& health = conditions.health;
  if (health && health->asked > began_ && health->started_at != survey_->id.started_at)
    throw RetryError{"the source has another primary"};
}

void StreamReader::stop_for(const std::string& reason) const {
  survey_->is_suspect = true;
  throw TablesOutdated{reason};
}

// After a rename, `tail` would show a collection's documents under another's rules.
bool StreamReader::may_pass(const Change& ddl) const {
  return !survey_->is_news(ddl) ||
         (purpose_ == Purpose::Tail &&
          (ddl.kind != Change::Kind::Rename || !survey_->selection.follows_renames()));
}

void StreamReader::take(const Change& change, Batcher& out, Instant now) {
  if (open_ && open_ != change.time) complete_through(*open_, out);
  if (change.is_ddl() && !may_pass(change))
    stop_for(fmt::format("collection {} has changed", change.name().text()));
  const bool empties = change.kind == Change::Kind::Drop || change.kind == Change::Kind::Rename;
  const Table* const table = survey_->find(change.database, change.collection);
  if (table == nullptr || change.kind == Change::Kind::Other || (change.is_ddl() && !empties))
    return;
  if (!open_) begin(change, out);
  Event event = empties ? Event{.op = Op::Truncate, .table = table} : event_for(change, *table);
  event.seq = change.ordinal + 1;
  if (!empties) event.wal_record = number_types_of(change.key["_id"]);
  // The batcher would drop a change whose seq does not rise, as a duplicate.
  if (event.seq <= std::exchange(last_seq_, event.seq))
    throw StopError{fmt::format("two changes at {} have one place", change.time.offset().text()),
                    "use a later release of Tidemark"};
  out.add(event, now);
}

void StreamReader::begin(const Change& change, Batcher& out) {
  description_.clear();
  if (change.session) write_extended_json(change.session, description_);
  out.begin({.commit_lsn = change.time.offset(),
             .xid = static_cast<Xid>(change.time.bits),
             .time = change.wall_time,
             .session = std::string{description_.view()},
             .number_in_session = static_cast<std::uint64_t>(change.number_in_session)});
  open_ = change.time;
  last_seq_ = 0;
}

void StreamReader::complete_through(ClusterTime time, Batcher& out) {
  if (open_ && time < *open_) return;
  if (open_) out.commit(open_->offset().next());
  open_.reset();
  out.keepalive(announced_ = std::max(announced_, time.offset().next()));
  survey_->note_reached(announced_);
}

Event StreamReader::event_for(const Change& change, const Table& table) {
  const Element id = change.key["_id"];
  if (change.kind == Change::Kind::Insert)
    return {.op = Op::Insert, .table = &table, .new_row = new_row_.of(id, change.after)};
  if (change.kind == Change::Kind::Delete)
    return {.op = Op::Delete, .table = &table, .old_row = old_row_.of(id, change.before)};
  description_.clear();
  if (change.update_description) write_extended_json(change.update_description, description_);
  mark_bad_text(description_, 0);
  return {.op = Op::Update,
          .lookup = change.lookup,
          .table = &table,
          .old_row = change.before ? old_row_.of(id, change.before) : Row{},
          .new_row = new_row_.of(id, change.after, Value::Kind::Unchanged),
          .update_description = description_.view()};
}

Checkpoint StreamReader::checkpoint_at(Lsn offset) {
  offset = std::min(offset, announced_);
  return offset <= released_.offset ? released_
                                    : Bookmark{ClusterTime::before(offset), witness_}.after_entry();
}

}  // namespace tidemark::mongodb
