#include "sources/mongodb/catalog/surveyor.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.h"
#include "core/text.h"
#include "format/json_text.h"
#include "os/wait.h"
#include "sources/lookalikes/lookalikes.h"
#include "sources/mongodb/client/replica_set.h"
#include "sources/mongodb/stream/change_stream.h"

namespace tidemark::mongodb {
namespace {

// A name that no collection has stays a table for this long, so that a mirror that was let go
// meanwhile is still emptied.
constexpr std::uint64_t kVacancyKept = std::uint64_t{30} * 24 * 3600 << 32U;

// From the rename that ends a move between databases to the drop of the original.
constexpr Duration kLongestMove = std::chrono::seconds{3};

// fs.files is read as the collection files of the database fs.
void refuse_if_unquoted(const TableName& name, Connection& connection, const SourceConfig& source) {
  const TableName meant{source.naming.default_schema, name.schema + '.' + name.table};
  Collections found;
  if (problem_in([&] { found = list_collections(connection, meant.schema); }) ||
      !found.contains(meant))
    return;
  throw UsageError{
      fmt::format("{} names a collection of the database {}", name.text(), name.schema),
      fmt::format("put a name with a dot in double quotes: --table '{0}', or tables = ['{0}']",
                  quote_identifier(meant.table))};
}

Collections list_selected(Connection& connection, const Selection& selection,
                          const SourceConfig& source) try {
  return list_collections(connection, selection.database());
} catch (const PassingRefusal&) {
  for (const TableName& name : selection.named()) refuse_if_unquoted(name, connection, source);
  throw;
}

class Surveyor {
 public:
  explicit Surveyor(const SurveyRequest& request)
      : request_{request},
        source_{request.config->source},
        memory_{request.memory},
        connection_{source_.endpoint, request.stop},
        survey_{std::make_shared<MongoSurvey>(request.config)},
        selection_{survey_->selection},
        record_{survey_->recorded},
        before_{SourceRecord::of(memory_)},
        hello_{Hello::of(connection_)} {}

  std::shared_ptr<MongoSurvey> run() {
    record_ = before_.value_or(SourceRecord{.name = hex(sha256(hello_.set).substr(0, 8))});
    if (!before_) recall_renames();
    find_start();
    constexpr int kMostLooks = 10;
    for (int looks = 1; !look(); ++looks) {
      if (looks == kMostLooks) throw RetryError{"the collections keep changing"};
    }
    enter_collections();
    describe_tables();
    mark_lookalikes();
    finish();
    return survey_;
  }

 private:
  // The UUID shows if the collection has been renamed again since.
  void recall_renames() {
    for (const auto& [name, past] : load_renamed_collections(memory_.notes)) {
      KnownName& known = entry_for(name);
      known.uuid = past.uuid;
      known.earlier_names = past.earlier_names;
    }
  }

  void find_start() {
    if (!before_ && !memory_.record.empty())
      survey_->gap = "the state belongs to another kind of source";
    if (before_ && memory_.released) {
      const Bookmark bookmark = Bookmark::of(*memory_.released);
      survey_->gap = gap_after(connection_, bookmark.entry, bookmark.witness);
      if (!survey_->gap && memory_.furthest_seen > memory_.released->offset)
        survey_->gap = gap_after(connection_, ClusterTime::before(memory_.furthest_seen), {});
      if (!survey_->gap) start_ = memory_.released;
      if (!request_.starts_now) survey_->kept_from = start_;
    } else if (!source_.start_after.empty() && !request_.starts_now) {
      start_ = start_after({Lsn::parse(source_.start_after).value_or(Lsn{}).offset()});
    } else {
      // A later start will need the right to this.
      oplog_entry_from(connection_, {});
    }
  }

  Checkpoint start_after(ClusterTime given) {
    const std::optional<ClusterTime> next = oplog_entry_from(connection_, given);
    if (!next || oplog_entry_from(connection_, {}) > given)
      throw StopError{fmt::format("the source cannot send what follows start_after: its oplog {}",
                                  next ? "begins later" : "ends earlier"),
                      "remove it under [source], and load the collections"};
    return next == given ? Bookmark{given}.after_entry() : Bookmark{*next}.before_entry();
  }

  // False if it must look again: DDL came while the catalog was being read, or the oplog has a gap.
  bool look() try {
    const ClusterTime began = Hello::of(connection_).majority_write;
    survey_->collections = list_selected(connection_, selection_, source_);
    hello_ = await_majority(connection_, request_.stop);
    const Checkpoint from = start_.value_or(Bookmark{began}.after_entry());
    record_.known = survey_->kept_from ? std::max(record_.known, from.offset) : from.offset;
    // If the catalog matches the record, DDL that left no trace in it is for the reader to find.
    // That spares reading a backlog twice.
    if (survey_->kept_from && !request_.enters_all_ddl &&
        matches_record(survey_->collections, record_, selection_))
      return true;
    const ClusterTime last =
        enter_ddl(std::max(Bookmark::of(from).entry, ClusterTime::before(record_.known)));
    if (!awaits_drop()) return last <= began;
    sleep_or_cancel(kLongestMove / 5, request_.stop);
    return false;
  } catch (const GapError& error) {
    survey_->gap = error.explanation();
    survey_->kept_from.reset();
    start_.reset();
    return false;
  }

  // Records all DDL from `start` to now. Returns the time of the last that concerns a selected
  // name.
  ClusterTime enter_ddl(ClusterTime start) {
    ChangeStream stream{
        connection_,
        {selection_.database(), ChangeStream::ddl_and_changes_to({}), start, record_.known}};
    const Lsn present = hello_.majority_write.offset().next();
    ClusterTime last;
    // The stream is opened even if there is nothing to read, which tries the right to it.
    do {
      const Changes changes = stream.next();
      for (const Change& ddl : changes.list) {
        if (!ddl.is_ddl() || ddl.time.offset() >= present) continue;
        if (survey_->concerns(ddl)) last = ddl.time;
        enter(ddl);
      }
      start = std::max(start, changes.complete_through);
    } while (start < hello_.majority_write);
    record_.known = std::max(record_.known, present);
    return last;
  }

  void enter(const Change& ddl) {
    // Views have no UUID.
    if (selection_.includes(ddl.name()) && !ddl.uuid.empty())
      entry_for(ddl.name()).vacant_since = {};
    if (ddl.kind == Change::Kind::Drop) enter_drop(ddl);
    if (ddl.kind != Change::Kind::Rename) return;
    const TableName to = ddl.new_name();
    if (!selection_.database() && ddl.collection.ends_with(".renameCollection"))
      moved_in_[to] = ddl.wall_time;
    if (brings_unknown_documents(ddl)) copied_.insert(to);
    if (!survey_->concerns(ddl) && !record_.names.contains(ddl.name())) return;
    entry_for(to).vacant_since = {};
    inherit_names(to, ddl.name(), record_);
    renamed_into_.insert(to);
  }

  // The server fills a collection of its own for a $out or a move between databases, and renames
  // that. One that comes from a name that is not followed may have been made so at any time.
  [[nodiscard]] bool brings_unknown_documents(const Change& rename) const {
    return rename.collection.ends_with(".renameCollection") ||
           rename.collection.starts_with("tmp.agg_out.") || copied_.contains(rename.name()) ||
           (!record_.names.contains(rename.name()) && !record_.names.contains(rename.new_name()));
  }

  // The server moves a collection to another database by copying it, and then drops the original.
  // Nothing but their nearness ties the two, so any drop that follows so soon may be that one.
  void enter_drop(const Change& drop) {
    for (const auto& [name, time] : moved_in_) {
      if (name.schema != drop.database && drop.wall_time <= time + kLongestMove &&
          record_.names.contains(drop.name()))
        inherit_names(name, drop.name(), record_);
    }
  }

  [[nodiscard]] bool awaits_drop() const {
    return selection_.follows_renames() && std::ranges::any_of(moved_in_, [this](const auto& move) {
             return hello_.now <= move.second + kLongestMove;
           });
  }

  KnownName& entry_for(const TableName& name) {
    KnownName& known = record_.names[name];
    if (known.relation == 0) known.relation = ++record_.last_relation;
    return known;
  }

  void inherit_names(const TableName& name, const TableName& earlier, const SourceRecord& from) {
    std::set<TableName> names =
        from.names.contains(earlier) ? from.names.at(earlier).earlier_names : std::set<TableName>{};
    if (!is_internal(earlier)) names.insert(earlier);
    names.erase(name);
    entry_for(name).earlier_names.merge(names);
  }

  // Across a gap, only its UUID shows that a collection has been renamed.
  void enter_collections() {
    std::map<std::string, TableName> names_before;
    for (auto& [name, known] : record_.names) names_before[std::exchange(known.uuid, {})] = name;
    for (const auto& [name, collection] : survey_->collections) {
      if (collection.uuid.empty()) continue;
      if (const auto earlier = names_before.find(hex(collection.uuid));
          earlier != names_before.end() && earlier->second != name)
        inherit_names(name, earlier->second, record_);
      if (!selection_.includes(name) && !record_.names.contains(name)) continue;
      KnownName& known = entry_for(name);
      known.uuid = hex(collection.uuid);
      known.has_images = collection.has_images;
      known.vacant_since = {};
    }
    const Lsn now = hello_.majority_write.offset();
    for (auto& [name, known] : record_.names) {
      if (known.uuid.empty() && known.vacant_since == Lsn{}) known.vacant_since = now;
    }
    const std::set<TableName> named = selection_.named();
    std::erase_if(record_.names, [&](const auto& entry) {
      const auto& [name, known] = entry;
      if (!selection_.includes(name)) return known.uuid.empty();
      return known.uuid.empty() && !named.contains(name) &&
             Lsn{known.vacant_since.offset() + kVacancyKept} < std::min(now, memory_.oldest_needed);
    });
  }

  void describe_tables() {
    const std::set<TableName> named = selection_.named();
    for (const TableName& name : named) require_collection(name);
    for (const auto& [name, collection] : survey_->collections) {
      const bool is_view = collection.kind == Collection::Kind::View;
      if (collection.kind == Collection::Kind::Plain || !selection_.includes(name) ||
          (is_view && !named.contains(name)))
        continue;
      survey_->problems.push_back(
          {name,
           fmt::format("{} is not followed: it is a {}, which has no change stream", name.text(),
                       is_view ? "view" : "time series"),
           "add it to exclude_tables under [source]"});
    }
    for (const auto& [name, known] : record_.names) {
      if (selection_.includes(name)) describe(name, known);
    }
    if (survey_->tables.empty() && !before_)
      throw UsageError{"the lists of tables leave no collection",
                       R"(add --table NAME, or tables = ["NAME"] under [source]; its case counts)"};
    for (const TablePattern& pattern : source_.tables) {
      if (std::ranges::none_of(record_.names,
                               [&](const auto& one) { return pattern.matches(one.first); }))
        survey_->warnings.push_back({fmt::format("{} matches no collection", pattern.text()),
                                     "correct it, whose case counts"});
    }
  }

  void require_collection(const TableName& name) {
    if (is_internal(name))
      throw UsageError{name.text() + " is the server's own, and has no change stream",
                       "take it out of the config"};
    if (record_.names.contains(name)) return;
    if (survey_->collections.contains(name))
      throw UsageError{name.text() + " is a view or a time series, which has no change stream",
                       "list a collection in its place"};
    refuse_if_unquoted(name, connection_, source_);
    throw UsageError{fmt::format("the source has no collection {}", name.text()),
                     fmt::format("correct its name, whose case counts; or run "
                                 "db.getSiblingDB({}).createCollection({})",
                                 json_string(name.schema), json_string(name.table))};
  }

  void describe(const TableName& name, const KnownName& known) {
    const std::shared_ptr<Table> shape = shape_of(name, known);
    shape->id = survey_->tables.size();
    if (selection_.follows_renames()) shape->other_names = known.earlier_names;
    SurveyedTable table{.shape = shape, .key = shape->key};
    if (renamed_into_.contains(name) && before_ && before_->names.contains(name))
      table.drift = Drift{"was replaced by another collection", Removal::Everywhere};
    survey_->tables.push_back(std::move(table));
  }

  // Across a gap, nothing shows how a collection was made.
  [[nodiscard]] Arrival arrival_of(const Table& table) const {
    if (!before_) return Arrival::Known;
    if (copied_.contains(table.name)) return Arrival::Copied;
    if (before_->names.contains(table.name)) return Arrival::Known;
    return survey_->gap && table.other_names.empty() ? Arrival::Copied : Arrival::New;
  }

  void mark_lookalikes() {
    std::vector<std::shared_ptr<const Table>*> shapes;
    shapes.reserve(survey_->tables.size());
    for (SurveyedTable& table : survey_->tables) shapes.push_back(&table.shape);
    find_originals(*request_.config, memory_, shapes, {},
                   [this](const Table& table) { return arrival_of(table); });
  }

  void finish() {
    MongoSurvey& survey = *survey_;
    survey.database = source_.naming.default_schema;
    survey.dialect = Dialect::MongoDb;
    survey.id = {record_.name, hex(sha256(survey.database).substr(0, 4)), hello_.process};
    survey.may_have_bad_text = survey.is_published = survey.outlives_failover = true;
    survey.is_remembered_stream = before_.has_value();
    survey.shared_history = Lsn::never();
    survey.end = hello_.majority_write.offset().next();
    survey.start =
        start_ && !request_.starts_now
            ? *start_
            : Bookmark{hello_.majority_write, witness_at(connection_, hello_.majority_write)}
                  .after_entry();
    survey.record = with_originals(record_.text(), survey.tables);
  }

  const SurveyRequest& request_;
  const SourceConfig& source_;
  const SourceMemory& memory_;
  Connection connection_;
  std::shared_ptr<MongoSurvey> survey_;
  const Selection& selection_;
  SourceRecord& record_;
  std::optional<SourceRecord> before_;
  Hello hello_;
  // Where the stream resumes. Empty for a new stream.
  std::optional<Checkpoint> start_;
  std::set<TableName> renamed_into_;
  // See brings_unknown_documents().
  std::set<TableName> copied_;
  // Collections moved in from other databases, and when.
  std::map<TableName, Timestamp> moved_in_;
};

}  // namespace

std::shared_ptr<MongoSurvey> survey_source(const SurveyRequest& request) {
  return Surveyor{request}.run();
}

std::vector<Problem> stream_obstacles(const Config& config, const std::stop_token& stop) {
  Connection connection{config.source.endpoint, stop};
  Hello::of(connection);
  std::vector<Problem> problems;
  const auto attempt = [&](const std::function<void()>& step) {
    if (const auto problem = problem_in(step)) problems.push_back(*problem);
  };
  attempt([&] { list_selected(connection, Selection{config}, config.source); });
  attempt([&] { oplog_entry_from(connection, {}); });
  return problems;
}

}  // namespace tidemark::mongodb
