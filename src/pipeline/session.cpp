#include "pipeline/session.h"

#include <set>
#include <utility>

#include "os/log.h"
#include "os/process.h"
#include "pipeline/backfill/backfiller.h"
#include "pipeline/follower.h"
#include "pipeline/loader.h"
#include "pipeline/open_sinks.h"
#include "pipeline/outbox/outbox_cleaner.h"
#include "pipeline/table_facts.h"
#include "pipeline/verify/unread_changes.h"
#include "postgres/wal_reading.h"

namespace tidemark {
namespace {

using namespace postgres;

constexpr Reporter::Pace kPaceForStateTable{std::chrono::seconds{1}, std::chrono::minutes{1}};

// Carries out the steps listed in plan.h.
class Session {
 public:
  explicit Session(Pipeline& pipeline)
      : pipeline_{pipeline},
        config_{pipeline.config},
        setup_{std::make_unique<SourceSetup>(config_, pipeline.stop)},
        slot_{free_slot()},
        schema_{describe_source()},
        publication_is_new_{!schema_.existing},
        sinks_{config_, schema_, pipeline.stop, lease_check(), &pipeline.store},
        dropped_slot_{pipeline.store.dropped_slot()},
        cleaner_{OutboxCleaner::make_if_wanted(config_, schema_, setup_->sql())},
        facts_{gather_facts()},
        plan_{plan_start(facts_)} {}

  StreamEnd run() {
    pipeline_.has_started = true;
    check_plan_is_possible();
    pipeline_.store.require_lease();
    if (plan_.drop_slot) drop_slot(setup_->sql(), config_.source.slot);
    if (!schema_.is_published) publish();
    schema_.columns.save_with(
        [&store = pipeline_.store](const ColumnHistory& history) { store.save_history(history); });
    if (plan_.state != facts_.state) save_state();
    enter_plan();
    give_warnings();
    fix_until_position();
    if (config_.source.failover && slot_ && !slot_->failover && !plan_.drop_slot)
      enable_failover(setup_->replication(), config_.source.slot);
    if (learns_new_names()) return StreamEnd::TablesChanged;
    if (!plan_.loads.empty()) pipeline_.monitor.enter(Phase::Loading);

    const SlotStart start = take_snapshot();
    std::optional<Loader> loader;
    if (!plan_.loads.empty()) {
      loader.emplace(config_, schema_, load_job(start), pipeline_.stop);
      begin_loads(plan_.state, facts_, plan_.loads, start.point);
      save_state();
    }
    // This also ends the exported snapshot and any temporary slot.
    setup_.reset();

    Fanout fanout{config_,           lanes(start.point),
                  plan_.state.epoch, pipeline_.crash_point,
                  pipeline_.retry,   {&pipeline_.monitor, lease_check(), &pipeline_.sent_through}};
    if (loader) {
      const SourceWatch watch{watch_subject(loader->reader_pids()), fanout.mailbox()};
      loader->run(fanout, pipeline_.retry, [&](const std::map<TableId, Loader::Progress>& tables) {
        for (const auto& [id, table] : tables) {
          advance_load(plan_.state, facts_, plan_.loads, id, table.durable, table.mark);
          if (table.finished) finish_load(plan_.state, facts_, plan_.loads, id, start.point);
        }
        save_state();
      });
    }
    loader.reset();
    try {
      return stream(fanout);
    } catch (const RereadWithoutStreaming&) {
      remember_deliveries(fanout);
      return StreamEnd::NeedsStreamingOff;
    } catch (const TablesOutdated& reason) {
      log::info("{}; reading the list of tables again", reason.what());
      remember_deliveries(fanout);
      return StreamEnd::TablesChanged;
    } catch (const RetryError&) {
      remember_deliveries(fanout);
      throw;
    }
  }

 private:
  [[nodiscard]] std::function<void()> lease_check() const {
    return [&store = pipeline_.store] { store.require_lease(); };
  }

  bool is_for_this_slot(const std::optional<State>& state) {
    return state && state->slot == config_.source.slot &&
           state->server == identify(setup_->replication());
  }

  std::optional<Slot> free_slot() {
    if (pipeline_.ends_slot_reader && is_for_this_slot(pipeline_.store.load())) {
      end_slot_reader(setup_->sql(), config_.source.slot);
    }
    std::optional<Slot> slot = find_unused_slot(setup_->sql(), config_.source.slot, pipeline_.stop);
    pipeline_.ends_slot_reader = false;
    return slot;
  }

  SourceSchema describe_source() {
    return setup_->describe([this](const SourceSchema& described) {
      table_facts_ = {.state = pipeline_.store.load(), .server = identify(setup_->replication())};
      add_table_facts(setup_->sql(), described, table_facts_);
      tables_changed_ = notice_changes(setup_->sql(), config_, described);
    });
  }

  // Only now, so that a start that is refused leaves no publication behind. The sinks keep the
  // shapes that they were opened with.
  void publish() {
    setup_->publish();
    SourceSchema published = describe_source();
    const auto is_unchanged = [&](const SourceTable& before, const SourceTable& now) {
      return before.oid == now.oid &&
             std::ranges::equal(before.shape->columns, now.shape->columns, {}, &Column::name,
                                &Column::name) &&
             std::ranges::all_of(published.catalog.tree(now.oid), [&](Oid oid) {
               const CatalogTable* const table = schema_.catalog.find(oid);
               return table != nullptr && *table == published.catalog.at(oid);
             });
    };
    if (!published.is_published ||
        !std::ranges::equal(schema_.tables, published.tables, is_unchanged)) {
      throw RetryError{"the tables changed while they were being published"};
    }
    schema_.publication = std::move(published.publication);
    schema_.publication_fingerprint = published.publication_fingerprint;
    for (SourceTable& table : schema_.tables) {
      table.listing = published.tables[table.shape->id].listing;
      table.leaves = published.tables[table.shape->id].leaves;
    }
    facts_ = gather_facts();
    plan_ = plan_start(facts_);
  }

  // A load comes before the stream, which alone may show that a column has had a hidden name.
  bool learns_new_names() {
    const auto unsure = std::ranges::find_if(plan_.loads, [this](const PlannedLoad& load) {
      return slot_ && !plan_.create_slot &&
             schema_.columns.may_learn_names(schema_.tables[load.table].oid, slot_->confirmed);
    });
    if (unsure == plan_.loads.end()) return false;
    const Lsn now = reachable_position(setup_->sql(), std::nullopt);
    UnreadChanges{config_, schema_, pipeline_.stop}.pass_over(now, setup_->sql());
    return schema_.columns.outdates_shapes();
  }

  StartFacts gather_facts() {
    StartFacts facts{.state = table_facts_.state,
                     .server = table_facts_.server,
                     .timeline = read_timeline(setup_->replication()),
                     .wal_end = flushed_wal_end(setup_->sql()),
                     .guarded = on_standby_ ||
                                (config_.source.failover && standbys_get_wal_first(setup_->sql())),
                     .slot_name = config_.source.slot,
                     .slot = slot_,
                     .publication = schema_.publication.oid,
                     .publication_is_new = publication_is_new_,
                     .tables = table_facts_.tables,
                     .sinks = sinks_.facts(),
                     .known_gap = pipeline_.known_gap,
                     .snapshot = config_.source.snapshot,
                     .on_gap = config_.source.on_gap,
                     .on_drift = config_.source.on_drift,
                     .dropped = table_facts_.dropped,
                     .fresh_id = random_id()};
    pipeline_.knew_of_dropped_slot = dropped_slot_.has_value();
    if (dropped_slot_ && is_for_this_slot(facts.state)) {
      facts.known_gap = dropped_slot_;
      facts.on_gap = OnGap::Reload;
    }
    if (facts.state && facts.state->epoch == pipeline_.sent_in)
      facts.sent_through = pipeline_.sent_through;
    return facts;
  }

  // The saved state now holds whatever a gap or drift called for.
  void enter_plan() {
    pipeline_.known_gap.reset();
    if (dropped_slot_) pipeline_.store.forget_dropped_slot();
    if (std::exchange(pipeline_.sent_in, plan_.state.epoch) != plan_.state.epoch) {
      // An earlier process may have sent anything that was in the WAL.
      pipeline_.sent_through = facts_.state && facts_.state->guarded ? Lsn{} : facts_.wal_end;
    }
    pipeline_.monitor.note_state(plan_.state);
    pipeline_.monitor.with_status([this](Status& status) {
      status.slot_dropped = status.slot_dropped && !dropped_slot_;
      for (const TableName& table : plan_.drifted) ++status.tables[table].drifts;
    });
  }

  [[nodiscard]] std::vector<const SourceTable*> tables_to_load() const {
    std::set<TableId> ids;
    for (const PlannedLoad& load : plan_.loads) ids.insert(load.table);
    std::vector<const SourceTable*> tables;
    tables.reserve(ids.size());
    for (const TableId id : ids) tables.push_back(&schema_.tables[id]);
    return tables;
  }

  [[nodiscard]] Loader::Job load_job(const SlotStart& start) const {
    Loader::Job job{tables_to_load(), start.snapshot, start.point};
    for (const PlannedLoad& load : plan_.loads) {
      if (load.resumes) job.resumed[load.table] = *load.resumes;
    }
    return job;
  }

  void check_plan_is_possible() {
    Connection& sql = setup_->sql();
    const std::string role = quoted_role(sql);
    std::vector<Problem> problems;
    for (const TableId id : tables_to_read(facts_, plan_)) {
      std::ranges::move(load_obstacles(schema_.catalog, schema_.tables[id], role),
                        std::back_inserter(problems));
    }
    refuse(problems);
    if (!plan_.drop_slot && (plan_.create_slot || !plan_.loads.empty())) require_free_slot(sql);
    make_directories(config_.source.spill_dir);
    File::scratch(config_.source.spill_dir);
  }

  void give_warnings() {
    if (config_.source.failover && !facts_.guarded) {
      const Problem risk = unguarded_failover();
      log::warn_once(risk.cause, risk.fix);
    }

    for (const std::string& warning : plan_.warnings) log::warning("{}", warning);
    warn_of_omissions(schema_.catalog, schema_.publication, schema_.tables);
  }

  void fix_until_position() {
    // A gap may have brought another history, which never reaches the old one's present.
    const bool other_history = facts_.state && facts_.state->epoch != plan_.state.epoch;
    if (!pipeline_.until || (pipeline_.until_position && !other_history)) return;
    pipeline_.until_position = reachable_position(setup_->sql(), pipeline_.until->lsn);
  }

  SlotStart take_snapshot() {
    Connection& sql = setup_->sql();
    const bool loads = !plan_.loads.empty();
    if (plan_.create_slot && loads && config_.unsafe.inconsistent_snapshot) {
      sql.query("BEGIN ISOLATION LEVEL REPEATABLE READ");
      return {Lsn{}, sql.query("SELECT pg_export_snapshot()").front().text(0)};
    }
    if (plan_.create_slot) return make_slot(setup_->replication(), sql, loads);
    if (!loads) return {};
    // Making it waits out every open writer, so none that predates a table's place in the
    // publication can fall between the snapshot and the stream.
    return create_slot(
        setup_->replication(), sql,
        {.name = "tidemark_load_" + random_id(), .temporary = true, .export_snapshot = true});
  }

  SlotStart make_slot(Connection& replication, Connection& sql, bool export_snapshot) {
    SlotStart start = create_slot(replication, sql,
                                  {.name = config_.source.slot,
                                   .export_snapshot = export_snapshot,
                                   .failover = config_.source.failover});
    plan_.state.offered = start.point;
    save_state();
    log::info("created slot {} at {}", config_.source.slot, start.point.text());
    return start;
  }

  [[nodiscard]] std::vector<SinkLane> lanes(Lsn snapshot_point) const {
    const Epoch& epoch = plan_.state.epoch;
    std::vector<SinkLane> lanes;
    for (Route& route : plan_routes(facts_, plan_, snapshot_point)) {
      const SinkFacts& sink = facts_.sinks[lanes.size()];
      const Delivered& before = pipeline_.delivered[lanes.size()];
      if (before.epoch == epoch && before.timeline == facts_.timeline.id &&
          before.incarnation == sink.status.incarnation) {
        route.held = std::max(route.held, before.position);
      }
      SinkLane& lane = lanes.emplace_back(sinks_.lane(lanes.size(), std::move(route)));
      if (!sink.capabilities.hides_replays) continue;
      lane.horizon = pipeline_.store.load_horizon(sink.name, epoch);
      lane.record_horizon = [&store = pipeline_.store, name = sink.name, epoch](Lsn horizon) {
        store.save_horizon(name, epoch, horizon);
      };
    }
    if (cleaner_) lanes.push_back(cleaner_->lane(lanes));
    return lanes;
  }

  // So that one sink's trouble, or the source's, makes no other sink repeat itself.
  void remember_deliveries(Fanout& fanout) {
    if (pipeline_.store.holds_lease()) fanout.wind_down();
    for (std::size_t i = 0; i < facts_.sinks.size(); ++i) {
      const auto position = fanout.durable_reach(i).last_event;
      if (!position || facts_.sinks[i].capabilities.stores_position) continue;
      pipeline_.delivered[i] = {plan_.state.epoch, facts_.timeline.id,
                                facts_.sinks[i].status.incarnation, position};
    }
  }

  [[nodiscard]] SourceWatch::Subject watch_subject(std::vector<int> readers) const {
    return {config_.source.endpoint, schema_.publication.name, schema_.publication_fingerprint,
            std::move(readers), tables_changed_};
  }

  Connection connect_for_stream(std::stop_token stop) {
    Connection replication{config_.source.endpoint, Connection::Mode::Replication, std::move(stop)};
    if (identify(replication) != facts_.server ||
        read_timeline(replication).id != plan_.state.timeline) {
      throw RetryError{"the source became another server while starting"};
    }
    return replication;
  }

  StreamEnd stream(Fanout& fanout) {
    if (on_standby_)
      timeline_teller_.emplace(config_.source.endpoint, Connection::Mode::Replication);
    Connection replication = connect_for_stream(pipeline_.stop);
    if (!plan_.state.offered) {
      Connection sql{config_.source.endpoint, Connection::Mode::Sql, pipeline_.stop};
      make_slot(replication, sql, false);
    }

    const SourceWatch watch{watch_subject({}), fanout.mailbox()};
    Backfiller backfiller{{config_, schema_, facts_, plan_.state, [this] { save_state(); },
                           pipeline_.control, fanout, pipeline_.retry, tables_changed_}};
    Streamer::Options options{.slot = config_.source.slot,
                              .ends_when_outdated = true,
                              .stream_again_at = pipeline_.stream_again_at,
                              .until = pipeline_.until_position,
                              .offered = plan_.state.offered.value_or(Lsn{}),
                              .record = [&](Lsn position) { record_offer(position, fanout); },
                              .pace = config_.state_table ? kPaceForStateTable : Reporter::Pace{},
                              .crash_point = pipeline_.crash_point,
                              .stop = pipeline_.stop};
    const bool streaming = config_.source.streaming && !pipeline_.stream_again_at;
    return Follower{{std::move(options),
                     {config_.source.slot, schema_.publication.name, streaming},
                     [this](std::stop_token stop) { return connect_for_stream(std::move(stop)); },
                     pipeline_.monitor,
                     pipeline_.catch_up_after},
                    {config_, schema_, fanout, watch, pipeline_.retry, &backfiller}}
        .run(std::move(replication));
  }

  void record_offer(Lsn position, Fanout& fanout) {
    // A standby changes its timeline in mid-stream, and the same connection shows that history is
    // unbroken.
    if (timeline_teller_) plan_.state.timeline = read_timeline(*timeline_teller_).id;

    plan_.state.offered = std::max(plan_.state.offered.value_or(position), position);
    for (std::size_t sink = 0; sink < config_.sinks.size(); ++sink) {
      const Reach reach = fanout.durable_reach(sink);
      if (!facts_.sinks[sink].capabilities.stores_position) continue;
      auto& recorded = plan_.state.sinks[config_.sinks[sink].name].position;
      recorded = std::max(recorded, reach.last_change);
    }
    // The monitor shows none of this, and to tell it would walk every copy on the streaming thread.
    pipeline_.store.save(plan_.state);
  }

  void save_state() const {
    pipeline_.store.save(plan_.state);
    pipeline_.monitor.note_state(plan_.state);
  }

  Pipeline& pipeline_;
  const Config& config_;
  std::unique_ptr<SourceSetup> setup_;
  bool on_standby_ = is_standby(setup_->sql());
  std::optional<Slot> slot_;
  // These two are read in the schema's snapshot, before any wait for a sink.
  StartFacts table_facts_;
  TableChangeCheck tables_changed_;
  SourceSchema schema_;
  bool publication_is_new_;
  OpenSinks sinks_;
  std::optional<std::string> dropped_slot_;
  std::unique_ptr<OutboxCleaner> cleaner_;
  StartFacts facts_;
  StartPlan plan_;
  std::optional<Connection> timeline_teller_;
};

}  // namespace

StreamEnd run_session(Pipeline& pipeline) { return Session{pipeline}.run(); }

}  // namespace tidemark
