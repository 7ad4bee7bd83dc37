#include "sources/postgres/postgres_source.h"

#include "os/file.h"
#include "os/log.h"
#include "sources/postgres/catalog/gone_tables.h"
#include "sources/postgres/commands.h"
#include "sources/postgres/lost_commits.h"
#include "sources/postgres/read/table_snapshot.h"
#include "sources/postgres/restores.h"
#include "sources/postgres/stream/slot_reader.h"
#include "sources/postgres/upgrades.h"
#include "sources/postgres/wal_reading.h"

namespace tidemark::postgres {
namespace {

bool has_same_tables(const SourceSchema& before, const SourceSchema& now) {
  const auto is_unchanged = [&](const SourceTable& a, const SourceTable& b) {
    return a.oid == b.oid &&
           std::ranges::equal(a.shape->columns, b.shape->columns, {}, &Column::name,
                              &Column::name) &&
           std::ranges::all_of(now.catalog.tree(b.oid), [&](Oid oid) {
             const CatalogTable* const table = before.catalog.find(oid);
             return table != nullptr && *table == now.catalog.at(oid);
           });
  };
  return std::ranges::equal(before.tables, now.tables, is_unchanged);
}

class PostgresSource final : public Source {
 public:
  PostgresSource(std::shared_ptr<const Config> config, std::stop_token stop)
      : config_{std::move(config)}, source_{config_->source}, stop_{std::move(stop)} {}

  std::shared_ptr<const Survey> survey(const SourceMemory& memory, bool takes_over) override {
    setup_.reset();
    const auto record = takes_over ? StreamRecord::of(memory) : std::nullopt;
    if (record && record->slot == source_.slot && record->server == identify(setup().replication()))
      end_slot_reader(setup().sql(), source_.slot);
    slot_ = find_unused_slot(setup().sql(), source_.slot, stop_);
    publication_is_new_ = false;
    return survey_ = describe(memory, false);
  }

  void end_stream() override {
    drop_slot(setup().sql(), source_.slot);
    slot_.reset();
  }

  std::shared_ptr<const Survey> publish(const SourceMemory& memory) override {
    if (!slot_) {
      require_free_slot(setup().sql());
      forget_key_checks(memory.key_notes);
    }
    make_directories(source_.spill_dir);
    File::scratch(source_.spill_dir);
    const bool has_pruned = setup().prune(survey_->schema());
    if (!survey_->is_published || has_pruned) {
      if (!survey_->is_published) setup().publish(memory);
      const auto published = describe(memory, true);
      if (!published->is_published || !has_same_tables(survey_->schema(), published->schema()))
        throw RetryError{"the tables changed while they were being published"};
      survey_ = published;
    }
    const SourceSchema& schema = survey_->schema();
    schema.columns.save_if_changed(memory.notes);
    if (source_.failover && !survey_->outlives_failover) {
      const Problem risk = unguarded_failover();
      log::warn_once(risk.cause, risk.fix);
    }
    warn_of_omissions(schema.catalog, schema.publication, schema.tables);
    for (const TableProblem& problem : survey_->problems)
      log::warn_once(problem.cause, problem.fix);
    if (source_.failover && slot_ && !slot_->failover)
      enable_failover(setup().replication(), source_.slot);
    return survey_;
  }

  std::shared_ptr<const StreamStart> begin_stream(bool for_snapshots) override {
    const SlotStart start = create_slot(
        setup().replication(), setup().sql(),
        {.name = source_.slot, .export_snapshot = for_snapshots, .failover = source_.failover});
    log::info("created slot {} at {}", source_.slot, start.point.text());
    auto made = std::make_shared<ExportedSnapshot>(std::move(setup().replication()), start,
                                                   survey_->stream().timeline.id);
    setup_.reset();
    return made;
  }

  std::unique_ptr<ChangeReader> changes(StreamRequest request) override {
    SlotReader::Setup reading{survey_, std::move(request), source_.slot, habits_};
    // The survey's own connection is sure to be to the server that it describes.
    Connection replication =
        setup_ ? std::move(setup_->replication()) : connect_for_stream(*survey_, stop_);
    setup_.reset();
    return std::make_unique<SlotReader>(std::move(reading), std::move(replication));
  }

  Lsn reachable(std::optional<Lsn> offset) override {
    return reachable_position(setup().sql(), offset);
  }

  void disconnect() override { setup_.reset(); }

  [[nodiscard]] std::unique_ptr<SourceProbe> probe(std::stop_token stop) const override {
    return make_probe(source_, std::move(stop));
  }
  [[nodiscard]] std::shared_ptr<const Survey> preview(const SourceMemory& memory) const override {
    return postgres::preview(config_, memory, stop_, unguarded);
  }
  [[nodiscard]] Findings check(const SourceMemory& memory) const override {
    return postgres::check(*config_, memory, stop_);
  }
  [[nodiscard]] Tail tail(const SourceMemory& memory, StreamRequest request,
                          const std::function<void(const Survey&)>& accept) const override {
    return postgres::tail(config_, memory, std::move(request), accept);
  }
  void require_same_stream(const SourceMemory& memory) const override {
    require_same_slot(*config_, memory, stop_);
  }
  [[nodiscard]] bool drop(const SourceMemory& memory, const DropRequest& request) const override {
    return postgres::drop(*config_, memory, request, stop_);
  }
  void set_logged_names(const LoggedNames& names) override {
    habits_->testimony.logged_names = names;
  }

 private:
  // A stranger whose change the slot can still send must stay, or each reader would end at it
  // again.
  void forget_old_strangers(const SourceMemory& memory) {
    if (!slot_) return;
    const Lsn oldest = std::min(memory.oldest_needed, slot_->confirmed);
    std::erase_if(habits_->testimony.strangers,
                  [&](const auto& stranger) { return stranger.second.commit < oldest; });
  }

  SourceSetup& setup() {
    if (!setup_) setup_ = std::make_unique<SourceSetup>(*config_, stop_);
    return *setup_;
  }

  std::shared_ptr<const PostgresSurvey> describe(const SourceMemory& memory, bool has_published) {
    Connection& sql = setup().sql();
    forget_old_strangers(memory);
    std::shared_ptr<PostgresSurvey> survey;
    setup().describe(with_strangers(memory, habits_->testimony), [&](SourceSchema schema) {
      survey = std::make_shared<PostgresSurvey>(config_, std::move(schema), sql, memory,
                                                habits_->testimony, has_published);
    });
    publication_is_new_ = publication_is_new_ || !survey->schema().existing;
    const StreamFacts facts{.server = identify(setup().replication()),
                            .timeline = read_timeline(setup().replication()),
                            .wal_end = flushed_wal_end(sql),
                            .slot_name = source_.slot,
                            .slot = slot_,
                            .publication = survey->schema().publication.oid,
                            .publication_is_new = publication_is_new_,
                            .upgraded_from = upgraded_from(sql),
                            .started_at = survey->id.started_at};
    if (const auto upgrade = unconfirmed_upgrade(sql, facts, memory);
        upgrade && source_.on_gap == OnGap::Stop)
      throw StopError{upgrade->cause, upgrade->fix};
    const bool has_gap = find_gap(facts, memory, StreamRecord::of(memory)).has_value();
    const Restore restore = has_gap ? Restore{} : find_restore(source_, facts, memory, stop_);
    survey->add_stream(facts, memory, restore.proof);
    if (restore.is_suspected) doubt_mirrors(*survey);
    doubt_lookups_after_failover(*survey, memory, sql);
    // The catalog may have shown a commit that is not flushed yet.
    if (std::ranges::any_of(survey->tables, &SurveyedTable::may_hide_more))
      survey->end = reachable_position(sql, std::nullopt);
    survey->outlives_failover =
        is_standby(sql) || (source_.failover && standbys_get_wal_first(sql));
    return survey;
  }

  std::shared_ptr<const Config> config_;
  const SourceConfig& source_;
  std::stop_token stop_;
  std::unique_ptr<SourceSetup> setup_;
  std::optional<Slot> slot_;
  bool publication_is_new_ = false;
  std::shared_ptr<const PostgresSurvey> survey_;
  std::shared_ptr<SlotReader::Habits> habits_ = std::make_shared<SlotReader::Habits>();
};

}  // namespace

std::shared_ptr<PostgresSurvey> preview(const std::shared_ptr<const Config>& config,
                                        const SourceMemory& memory, const std::stop_token& stop,
                                        const StepGuard& guard) {
  Connection sql{config->source.endpoint, Connection::Mode::Sql, stop};
  std::shared_ptr<PostgresSurvey> survey;
  preview_schema(*config, sql, memory, stop, guard, [&](SourceSchema schema) {
    survey = std::make_shared<PostgresSurvey>(config, std::move(schema), sql, memory);
  });
  return survey;
}

std::unique_ptr<Source> make_source(std::shared_ptr<const Config> config, std::stop_token stop) {
  return std::make_unique<PostgresSource>(std::move(config), std::move(stop));
}

std::optional<std::string> url_problem(const std::string& url) {
  return connection_string_problem(url);
}

std::string url_address(const std::string& url) { return address_of(url); }

}  // namespace tidemark::postgres
