#include "sources/mysql/survey/surveyor.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "core/digest.h"
#include "core/text.h"
#include "os/log.h"
#include "sources/lookalikes/lookalikes.h"
#include "sources/mysql/binlog/dump.h"
#include "sources/mysql/client/address.h"
#include "sources/mysql/position/history.h"
#include "sources/mysql/survey/table_describer.h"

namespace tidemark::mysql {
namespace {

std::vector<Problem> obstacles_on(Connection& sql, const Server& server, History& history) {
  std::vector<Problem> problems = server.obstacles(sql);
  if (const auto lack = problem_in([&] { history.refusal_after({}); })) problems.push_back(*lack);
  return problems;
}

class Surveyor {
 public:
  explicit Surveyor(const SurveyRequest& request)
      : request_{request},
        source_{request.config->source},
        memory_{request.memory},
        sql_{source_.endpoint, request.stop},
        survey_{std::make_shared<MySqlSurvey>(request.config, Server{sql_})},
        charsets_{Charsets::of_server(sql_, source_.endpoint)},
        history_{source_, sql_, survey_->server, *charsets_, request.stop},
        before_{SourceRecord::of(memory_)} {}

  std::shared_ptr<MySqlSurvey> run() {
    // Where the stream goes on, its own dump shows whether it is allowed.
    refuse(memory_.released ? survey_->server.obstacles(sql_)
                            : obstacles_on(sql_, survey_->server, history_));
    survey_->charsets = charsets_;
    find_start();
    constexpr int kMostLooks = 10;
    for (int looks = 1; !look(); ++looks) {
      if (looks == kMostLooks) throw RetryError{"the tables keep changing"};
    }
    const KeptTables kept = before_ ? KeptTables{} : load_kept_tables(memory_.notes);
    survey_->recorded.ledger.recall(kept.renamed);
    describe_tables(sql_, request_, before_ ? before_->ledger : Ledger{}, news_, *survey_);
    mark_lookalikes(kept.followed);
    finish();
    return survey_;
  }

 private:
  void find_start() {
    survey_->shared_history = Lsn::never();
    if (!before_ && !memory_.record.empty())
      survey_->gap = "the state belongs to another kind of source";
    if (request_.forsakes_checkpoint) return;
    if (!memory_.released && !source_.start_after.empty() && !request_.starts_now) {
      const GtidSet given = GtidSet::parse(source_.start_after).value_or(GtidSet{});
      const auto refusal = logged_transactions(sql_).contains(given)
                               ? history_.refusal_after(given)
                               : "it lacks some of those transactions";
      if (refusal)
        throw StopError{"the source cannot send what follows start_after: " + *refusal,
                        "remove it under [source], and load the tables"};
      start_ = Bookmark{given, given};
    }
    if (!before_ || !memory_.released) return;
    const Bookmark bookmark = Bookmark::of(*memory_.released);
    if (!request_.testimony.is_fresh || before_->server != survey_->server.identity()) {
      const History::Continuity continuity = history_.judge(*before_, bookmark, memory_);
      survey_->gap = continuity.gap;
      survey_->shared_history = continuity.shared;
    }
    if (survey_->gap) return;
    start_ = bookmark;
    survey_->kept_from = memory_.released;
  }

  // False if it must look again: DDL came while the catalog was being read, or the binlog has a
  // gap.
  bool look() try {
    const LogPlace end = survey_->server.log_end(sql_);
    visible_ = visible_transactions(sql_, request_.stop);
    std::set<TableName> needed = list_tables(sql_).tables;
    std::erase_if(needed,
                  [this](const TableName& name) { return !survey_->selection.needs(name); });
    await_unlisted(needed);
    survey_->catalog = read_tables(sql_, needed);
    survey_->bystanders = Bystanders::read(sql_, survey_->catalog);
    SourceRecord& record = survey_->recorded =
        before_.value_or(SourceRecord{.name = survey_->server.identity()});
    record.digest = digest_of_catalog();
    news_.clear();
    if (record.server != survey_->server.identity()) record.began_at = {};
    if (!start_ || request_.starts_now) record.began_at = end;
    // A reader passes no DDL that matters and that the ledger lacks.
    if (start_) {
      record.known =
          survey_->kept_from && visible_.contains(record.known) ? record.known : GtidSet{};
      record.known.add(start_->passed);
    } else {
      record.known = visible_;
      record.ledger.freed.clear();
      for (KnownTable& table : record.ledger.tables | std::views::values) table.mended_at = {};
    }
    // If the catalog matches the record, DDL that left no trace in it is for the reader to find.
    // That spares reading a backlog twice.
    const bool can_wait = survey_->kept_from && before_->digest == record.digest &&
                          !request_.testimony.has_met_news && !survey_->selection.follows_names() &&
                          !survey_->bystanders.rests_on_catalog();
    return can_wait || enter_statements();
  } catch (const GapError& error) {
    survey_->gap = error.explanation();
    survey_->kept_from.reset();
    start_.reset();
    return false;
  }

  // MariaDB's list can miss a table in the middle of a swap or a rebuild, which would pass for a
  // drop. Asking for the table by name waits for that DDL, which the binlog then shows.
  void await_unlisted(const std::set<TableName>& listed) {
    if (!before_) return;
    for (const KnownTable& table : before_->ledger.tables | std::views::values) {
      if (!table.is_dropped && survey_->selection.needs(table.name) && !listed.contains(table.name))
        read_definition(sql_, table.name);
    }
  }

  [[nodiscard]] std::string digest_of_catalog() const {
    std::string all;
    for (const auto& [name, table] : survey_->catalog) all += sha256(name.sql() + table.definition);
    return hex(sha256(all).substr(0, 8));
  }

  bool enter_statements() {
    SourceRecord& record = survey_->recorded;
    const GtidSet logged = begun_transactions(sql_);
    bool is_settled = true;
    if (record.known.contains(logged)) return true;
    history_.scan(record.known, record.began_at, [&](const Group& group, const GtidSet& passed) {
      for (const Effect& effect : group.effects) {
        if (take_statement(effect, group.gtid) ||
            !survey_->selection.is_affected_by(effect, record.ledger, survey_->catalog))
          continue;
        is_settled = is_settled && visible_.contains(group.gtid);
        if (const auto* const renaming = std::get_if<Renaming>(&effect))
          doubt_time_away(*renaming, passed.last_offset());
        record.ledger.enter(effect, passed.last_offset(), news_);
      }
      record.known.add(group.gtid);
      return is_settled && !passed.contains(logged);
    });
    return is_settled;
  }

  // True if it is a write in statement format. DDL may show that an earlier one was not harmless.
  bool take_statement(const Effect& effect, const Gtid& gtid) {
    Bystanders& bystanders = survey_->bystanders;
    if (bystanders.pass_over(effect)) return true;
    const auto* const write = std::get_if<UnknownWrite>(&effect);
    if (write != nullptr || bystanders.belied_by(effect))
      news_[kEveryTable].drift =
          Drift{fmt::format("may have been changed by a statement that the binlog has as text "
                            "({}{}; a connection keeps the binlog_format that it began with)",
                            write != nullptr ? "" : "before ", gtid.text()),
                Removal::Everywhere};
    if (write != nullptr && write->target) advise_on_writes_to(*write->target);
    if (!visible_.contains(gtid)) bystanders.forget(effect);
    return write != nullptr;
  }

  void advise_on_writes_to(const TableName& target) const {
    if (survey_->catalog.contains(target) || is_system_database(target.schema)) return;
    log::warn_once(
        fmt::format(
            "a write to {} in statement format has every table read again, unless it can be "
            "seen to have no trigger and to use no view",
            target.text()),
        survey_->server.lack_of("TRIGGER", backquoted(target)).fix +
            (survey_->selection.needs(target) ? " after adding it to exclude_tables" : ""));
  }

  // Under another name a table's changes may have been passed over, or another's taken for its own.
  void doubt_time_away(const Renaming& renaming, Lsn at) {
    const Ledger& ledger = survey_->recorded.ledger;
    const KnownTable* const table = ledger.table_named(renaming.table);
    if (table == nullptr || !table->followed_as || table->followed_as == renaming.table) return;
    const bool is_just_renamed = std::ranges::any_of(ledger.freed, [&](const NameFreed& step) {
      return step.at == at && step.relation == table->relation && step.table == table->followed_as;
    });
    if (!is_just_renamed &&
        (table->followed_as == renaming.to || !survey_->selection.needs(renaming.table)))
      news_[table->relation].drift = Drift{"had another name for a while", Removal::Everywhere};
  }

  [[nodiscard]] Arrival arrival_of(const Table& table) const {
    if (!before_) return Arrival::Known;
    const auto known = before_->ledger.tables.find(table.relation);
    return known != before_->ledger.tables.end() && known->second.followed_as ? Arrival::Known
                                                                              : Arrival::New;
  }

  void mark_lookalikes(const std::vector<KnownTable>& before_drop) {
    const std::map<Oid, KnownTable>& known = survey_->recorded.ledger.tables;
    std::vector<std::shared_ptr<const Table>*> shapes;
    for (SurveyedTable& table : survey_->tables) {
      if (!table.is_document() && known.contains(table.shape->relation))
        shapes.push_back(&table.shape);
    }
    find_originals(*request_.config, memory_, shapes, survey_->replaced,
                   [this](const Table& table) { return arrival_of(table); });
    std::vector<std::shared_ptr<const Table>> former(before_drop.size());
    std::ranges::transform(before_drop, former.begin(), [this](const KnownTable& table) {
      return survey_->selection.shape_of(table, survey_->server.dialect());
    });
    find_former_originals(*request_.config, memory_, shapes, std::move(former));
    // From now on their columns are followed through renames.
    for (std::shared_ptr<const Table>* const shape : shapes) {
      if ((*shape)->originals.empty()) continue;
      const auto identified = std::make_shared<Table>(**shape);
      survey_->selection.identify(known.at(identified->relation), *identified);
      *shape = identified;
    }
  }

  void finish() {
    MySqlSurvey& survey = *survey_;
    survey.database = Address::parse(source_.endpoint.url).database;
    survey.dialect = survey.server.dialect();
    if (const auto halt = survey.server.halted_replication(sql_)) survey.warnings.push_back(*halt);
    survey.id = {survey.recorded.name, hex(sha256(survey.database).substr(0, 4)),
                 survey.server.identity()};
    survey.may_have_bad_text = survey.is_published = true;
    survey.is_remembered_stream = before_.has_value();
    survey.end = visible_.boundary();
    survey.start = start_ && !request_.starts_now ? *start_ : Bookmark{visible_, visible_};
    if (!survey.kept_from && !request_.starts_now) {
      for (const Gtid& last : survey.start.passed.latest()) {
        if (survey.start.evidence) break;
        const History::Trace trace = history_.trace_of(last, survey.start.passed);
        if (!trace.hole) survey.start.evidence = trace.evidence;
      }
    }
    survey.recorded.server = survey.server.identity();
    survey.recorded.ledger.forget_before(
        std::min(memory_.oldest_needed, survey.start.resumes_after.boundary()));
    survey.record = with_originals(survey.recorded.text(), survey.tables);
  }

  const SurveyRequest& request_;
  const SourceConfig& source_;
  const SourceMemory& memory_;
  Connection sql_;
  std::shared_ptr<MySqlSurvey> survey_;
  std::shared_ptr<Charsets> charsets_;
  History history_;
  std::optional<SourceRecord> before_;
  // Where the stream resumes. Empty if it starts now.
  std::optional<Bookmark> start_;
  // The transactions that the catalog reading is sure to show.
  GtidSet visible_;
  std::map<Oid, Ledger::News> news_;
};

}  // namespace

std::vector<Problem> stream_obstacles(const SourceConfig& source, const std::stop_token& stop) {
  Connection sql{source.endpoint, stop};
  const Server server{sql};
  Charsets none{{}, {}};
  History history{source, sql, server, none, stop};
  return obstacles_on(sql, server, history);
}

std::shared_ptr<MySqlSurvey> survey_source(const SurveyRequest& request) {
  return Surveyor{request}.run();
}

}  // namespace tidemark::mysql
