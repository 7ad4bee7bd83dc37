#include "sources/postgres/postgres_survey.h"

#include <fmt/core.h>

#include "core/digest.h"
#include "core/text.h"
#include "os/process.h"
#include "pgwire/definition_reader.h"
#include "pgwire/server_facts.h"
#include "sources/lookalikes/lookalikes.h"
#include "sources/postgres/catalog/drift.h"
#include "sources/postgres/lost_commits.h"
#include "sources/postgres/read/live_readers.h"
#include "sources/postgres/read/pages_read.h"
#include "sources/postgres/read/table_snapshot.h"
#include "sources/postgres/restores.h"
#include "sources/postgres/stream/slot_reader.h"
#include "sources/postgres/upgrades.h"

namespace tidemark::postgres {

namespace {

std::optional<Drift> suspected_drift(const Testimony& testimony, const TableLayout& layout) {
  const auto found = testimony.suspicions.find(layout.oid);
  if (found == testimony.suspicions.end() ||
      found->second.commit < layout.mended_at(found->second.drift))
    return std::nullopt;
  return found->second.drift;
}

std::optional<Drift> drift_of_keys(const KeyFindings& findings, Oid table) {
  if (!findings.contains(table) || !findings.at(table).is_doubted) return std::nullopt;
  return Drift{.reason = "may have had one key in two partitions", .uncertain = true};
}

void forget_seen_writers(const Testimony& testimony, TableLayout& layout) {
  for (auto& [oid, leaf] : layout.leaves) {
    if (!testimony.lacks_awaited_write(oid, leaf)) leaf.awaited_writer = 0;
  }
}

bool has_other_field_versions(const StreamRecord& before, Oid oid, const TypeReading& type) {
  const auto then = before.field_versions.find(oid);
  return then != before.field_versions.end() && then->second != type.field_versions;
}

std::optional<Drift> drift_of_code(const StreamRecord::WorkingDocument& then,
                                   const StreamRecord::WorkingDocument& now) {
  if (then.digest != now.digest || then.code.empty()) return std::nullopt;
  if (then.code != now.code)
    return Drift{"uses a view or a function that has changed", Removal::Everywhere};
  if (then.code_versions.empty() || then.code_versions == now.code_versions) return std::nullopt;
  return Drift{.reason = "uses a view or a function that may have changed for a while",
               .removal = Removal::Everywhere,
               .uncertain = true};
}

std::uint64_t sum_of_leaves(const TableLayout& layout) {
  std::uint64_t sum = 0;
  for (const auto& [oid, leaf] : layout.leaves) sum += std::uint64_t{oid} + leaf.attached_in;
  return sum;
}

std::set<Oid> types_of_columns(const std::vector<LayoutReading>& readings) {
  std::set<Oid> types;
  for (const LayoutReading& reading : readings) {
    for (const auto& column : reading.layout.columns) types.insert(column.second.type);
  }
  return types;
}

// If the last table known under the name lost it in another transaction, a third may have had it.
bool is_listed_since_named(const SourceSchema& schema, const SourceTable& table) {
  const auto listed = schema.publication.listed_in.find(table.oid);
  if (listed == schema.publication.listed_in.end() ||
      listed->second != schema.catalog.at(table.oid).named_in)
    return false;
  const auto last = std::ranges::max_element(table.predecessors, {},
                                             [](const auto& entry) { return entry.second; });
  const CatalogTable* const former =
      last == table.predecessors.end() ? nullptr : schema.catalog.find(last->first);
  return former == nullptr || former->named_in == listed->second;
}

// `before` is null unless its OIDs are this database's.
void mark_lookalikes(const Config& config, const SourceMemory& memory, const StreamRecord* before,
                     SourceSchema& schema) {
  std::set<Oid> known;
  if (before != nullptr) {
    for (const auto& [name, layout] : before->layouts) known.insert(layout.oid);
    for (const auto& [name, layout] : before->gone) known.insert(layout.oid);
  }
  std::vector<std::shared_ptr<const Table>*> shapes;
  for (SourceTable& table : schema.tables) {
    if (!table.is_document()) shapes.push_back(&table.shape);
  }
  for (auto& [table, layout] : schema.gone) {
    if (layout.oid != 0) shapes.push_back(&table.shape);
  }
  find_originals(config, memory, shapes, schema.replaced, [&](const Table& table) {
    return before == nullptr || known.contains(table.relation) ? Arrival::Known : Arrival::New;
  });
  // From now on their columns are followed through renames.
  for (SourceTable& table : schema.tables) {
    if (!table.shape->originals.empty())
      table.shape = schema.columns.identified(table.oid, table.shape);
  }
  for (auto& [table, layout] : schema.gone) {
    if (table.shape->originals.empty()) continue;
    const auto shape = std::make_shared<Table>(*table.shape);
    schema.columns.identify_gone(layout, *shape);
    table.shape = shape;
  }
}

}  // namespace

PostgresSurvey::PostgresSurvey(std::shared_ptr<const Config> config, SourceSchema schema,
                               Connection& sql, const SourceMemory& memory,
                               const Testimony& testimony, bool has_published)
    : config_{std::move(config)},
      schema_{std::move(schema)},
      tables_changed_{notice_changes(sql, *config_, schema_)},
      before_{StreamRecord::of(memory)} {
  database = schema_.database;
  id = schema_.id;
  may_have_bad_text = ServerText::needs_conversion_here(schema_.encoding);
  money_digits = own_money_digits(sql);
  is_published = schema_.is_published;
  const bool is_upgraded = before_ && is_upgrade_of(*before_, schema_, sql);
  problems = schema_.problems;
  now_.documents = schema_.working_documents;
  const Result moment = sql.query(
      fmt::format("SELECT pg_current_snapshot(), {}, pg_snapshot_xmin(pg_current_snapshot())::xid",
                  kInsertedWalEnd));
  visibility_ = Visibility::parse(moment.front().text(0)).value_or(Visibility{});
  noticed_ = moment.front().lsn(1);
  if (before_)
    now_.restarts = {before_->restarts.upper_bound(memory.oldest_needed), before_->restarts.end()};
  mark_lookalikes(*config_, memory, comparable_record(is_upgraded), schema_);
  describe_tables(sql, is_upgraded, testimony);
  add_namesakes(testimony, memory.oldest_needed);
  // An upgrade respells every view.
  describe_documents(is_upgraded ? nullptr : comparable_record(false));
  if (schema_.has_new_owner) doubt_all_tables();
  if (std::ranges::any_of(tables, [](const auto& table) { return table.shape->partitioned; }))
    now_.horizon = moment.front().number<Xid>(2);
  // A change to the publication cannot be told from the upgrade's, so then every table has changed.
  keep_known_listings(is_upgraded, is_upgraded && schema_.is_published && !has_published &&
                                       before_ && before_->settings &&
                                       before_->settings->options == schema_.publication.options());
  for (const auto& [table, layout] : schema_.gone) {
    tables.push_back({.shape = table.shape,
                      .key = table.shape->key,
                      .is_for_no_sink = table.hidden,
                      .gone_at = table.gone_at});
    if (layout.oid != 0) now_.gone[table.shape->name] = layout;
  }
}

void PostgresSurvey::keep_known_listings(bool is_upgraded, bool are_all_renumbered) {
  for (SurveyedTable& table : tables) {
    StreamRecord::Listing listing{table.listing, table.listing};
    if (config_->outbox && config_->outbox->holds(*table.shape)) {
      const CatalogTable& outbox = schema_.catalog.at(table.shape->relation);
      listing.naming = {outbox.oid, outbox.owner, outbox.named_in};
    }
    if (before_ && before_->listings.contains(table.shape->name)) {
      const StreamRecord::Listing& then = before_->listings.at(table.shape->name);
      if (are_all_renumbered || then.in_catalog == table.listing) listing.known = then.known;
      // While an outbox had another name, its events may have gone to a table that is not streamed.
      if (!is_upgraded && listing.naming.is_renamed_back_since(then.naming)) ++listing.known;
    }
    table.listing = listing.known;
    now_.listings[table.shape->name] = listing;
  }
}

void PostgresSurvey::add_clues(Connection& sql, const StreamRecord* before,
                               const Testimony& testimony, std::vector<LayoutReading>& readings) {
  std::set<Oid> respelled;
  std::set<Oid> maybe_respelled;
  for (const auto& [oid, type] : read_types(sql, types_of_columns(readings))) {
    now_.types[oid] = type.parts;
    if (type.field_versions != 0) now_.field_versions[oid] = type.field_versions;
    if (before == nullptr || !before->types.contains(oid)) continue;
    if (has_other_field_versions(*before, oid, type)) maybe_respelled.insert(oid);
    TypeParts harmless = before->types.at(oid);
    harmless.insert(type.checked_labels.begin(), type.checked_labels.end());
    if (harmless != type.parts) respelled.insert(oid);
  }
  const Xid recorded = before != nullptr ? before->horizon : 0;
  const Xid horizon = precedes(recorded, testimony.horizon) ? testimony.horizon.load() : recorded;
  for (auto& [layout, clues] : readings) {
    for (const auto& [number, column] : layout.columns) {
      if (respelled.contains(column.type)) clues.respelled.insert(number);
      if (maybe_respelled.contains(column.type)) clues.maybe_respelled.insert(number);
    }
    for (auto& [oid, leaf] : clues.leaves)
      leaf.was_never_written &= !testimony.written_leaves.contains(oid);
    clues.horizon = horizon;
    if (testimony.truncates.contains(layout.oid))
      clues.truncated_in = testimony.truncates.at(layout.oid);
    clues.misses_attached_leaves = schema_.catalog.server_version() < 150000;
  }
}

void PostgresSurvey::note_mending(const std::optional<Drift>& drift, TableLayout& layout) const {
  if (!drift) return;
  layout.values_mended_at = noticed_;
  if (!drift->only_mirrors) {
    layout.logged_values_mended_at = noticed_;
    for (auto& [oid, leaf] : layout.leaves) leaf.awaited_writer = 0;
  }
  if (drift->removal == Removal::None) return;
  layout.rows_mended_at = noticed_;
  if (drift->only_mirrors || drift->removal < Removal::Everywhere) return;
  layout.logged_rows_mended_at = noticed_;
  layout.awaited_truncate = 0;
}

// Null if there is none, or it is of another database, whose ids mean nothing here.
const StreamRecord* PostgresSurvey::comparable_record(bool is_upgraded) const {
  return before_ && (is_upgraded || is_database(before_->server, id)) ? &*before_ : nullptr;
}

void PostgresSurvey::describe_tables(Connection& sql, bool is_upgraded,
                                     const Testimony& testimony) {
  const StreamRecord* const before = comparable_record(is_upgraded);
  const std::map<Oid, TableLayout> none;
  std::map<Oid, TableLayout> earlier;
  std::map<Oid, TableName> earlier_names;
  const decltype(StreamRecord::layouts) unrecorded;
  for (const auto& [name, layout] : before != nullptr ? before->layouts : unrecorded) {
    earlier[layout.oid] = layout;
    earlier_names[layout.oid] = name;
  }
  std::vector<LayoutReading> readings =
      read_layouts(sql, schema_.catalog, schema_.tables, is_upgraded ? none : earlier);
  add_clues(sql, is_upgraded ? nullptr : before, testimony, readings);
  const std::string role = quoted_role(sql);
  for (const SourceTable& source : schema_.tables) {
    auto& [layout, clues] = readings[source.shape->id];
    if (source.shape->oid != 0)
      layout.doubted_through = schema_.columns.doubted_through(source.oid);
    SurveyedTable& table = tables.emplace_back(
        SurveyedTable{.shape = source.shape,
                      .listing = source.listing,
                      .is_listed_since_named = is_listed_since_named(schema_, source),
                      .key = source.shape->key,
                      .is_for_no_sink = source.hidden,
                      .read_obstacles = load_obstacles(schema_.catalog, source, role)});
    if (const auto then = earlier.find(layout.oid); then != earlier.end()) {
      if (is_upgraded) then->second = after_upgrade(then->second, layout);
      table.drift = find_drift(then->second, layout, clues, noticed_);
      table.drift = worse(table.drift, suspected_drift(testimony, layout));
      table.drift = worse(table.drift, drift_of_keys(schema_.key_findings, layout.oid));
      note_mending(table.drift, layout);
      forget_seen_writers(testimony, layout);
      if (earlier_names.at(layout.oid) != table.shape->name)
        table.former_name = earlier_names.at(layout.oid);
    } else {
      layout.values_mended_at = layout.rows_mended_at = noticed_;
      layout.logged_values_mended_at = layout.logged_rows_mended_at = noticed_;
    }
    if (clues.misses_attached_leaves && layout.tree_changed_at == noticed_)
      now_.restarts.insert(noticed_);
    if (clues.partitioned) table.partitions = sum_of_leaves(layout);
    if (layout.oid != 0) now_.layouts[table.shape->name] = layout;
    layouts_.push_back(layout);
  }
  find_dropped(earlier_names);
}

void PostgresSurvey::add_namesakes(const Testimony& testimony, Lsn oldest_needed) {
  for (TableId table = 0; table < layouts_.size(); ++table) {
    TableLayout& layout = layouts_[table];
    const auto other = testimony.namesakes.find(layout.oid);
    if (other == testimony.namesakes.end() || other->second.commit < oldest_needed ||
        !layout.predecessors.try_emplace(other->second.layout.oid, noticed_).second)
      continue;
    std::optional<Drift>& drift = tables[table].drift;
    drift =
        worse(drift, Drift{"had another table under its name for a while", Removal::Everywhere});
    note_mending(drift, layout);
    now_.layouts[tables[table].shape->name] = layout;
  }
}

void PostgresSurvey::find_dropped(const std::map<Oid, TableName>& earlier_names) {
  std::set<Oid> followed;
  for (const SourceTable& table : schema_.tables) followed.insert(table.oid);
  for (const auto& [oid, name] : earlier_names) {
    const CatalogTable* const table = schema_.catalog.find(oid);
    if ((table == nullptr || table->name != name) && !now_.layouts.contains(name) &&
        !followed.contains(oid))
      dropped.push_back(name);
  }
}

// In case something else of the publication was set and set back. A mirror is mended in place, so
// that is cheap.
void PostgresSurvey::doubt_all_tables() {
  for (SurveyedTable& table : tables) {
    table.drift = worse(table.drift, Drift{.reason = "is in a publication that was altered",
                                           .removal = Removal::InMirrors,
                                           .only_mirrors = true,
                                           .uncertain = true});
  }
}

void PostgresSurvey::describe_documents(const StreamRecord* before) {
  for (const Document& document : schema_.documents) {
    SurveyedTable& table = tables[document.shape->id];
    table.query_digest = hex(sha256(document.config->query + document.signature)).substr(0, 16);
    layouts_[document.shape->id].leaves = layouts_[document.root->id].leaves;
    describe_reads(document, tables, table);
    const TableName& name = document.shape->name;
    if (before == nullptr || !before->documents.contains(name)) continue;
    const StreamRecord::WorkingDocument& then = before->documents.at(name);
    const StreamRecord::WorkingDocument& working = now_.documents.at(name);
    table.drift = worse(table.drift, drift_of_code(then, working));
  }
}

void PostgresSurvey::add_stream(const StreamFacts& facts, const SourceMemory& memory,
                                const std::optional<std::string>& restore) {
  stream_ = facts;
  gap = find_gap(facts, memory, before_);
  if (!gap) gap = restore;
  is_remembered_stream =
      before_ && before_->server == facts.server && before_->slot == facts.slot_name;
  end = facts.wal_end;
  shared_history = postgres::shared_history(facts, memory);
  Bookmark bookmark{facts.timeline.id};
  if (!gap && before_ && facts.slot && memory.released) {
    const bool is_upgraded = before_->server != facts.server;
    now_.upgraded_at = is_upgraded ? facts.slot->confirmed : before_->upgraded_at;
    if (!is_upgraded) {
      bookmark.evidence = Bookmark::of(*memory.released).evidence;
      last_read = last_read_in_history(facts, memory);
    }
  }
  if (facts.slot) kept_from = bookmark.at(facts.slot->confirmed);
  for (const SourceTable& table : facts.slot ? schema_.tables : std::span<SourceTable>{}) {
    tables[table.shape->id].may_hide_more =
        schema_.columns.may_learn_names(table.oid, facts.slot->confirmed);
  }
  now_.server = facts.server;
  now_.slot = facts.slot_name;
  now_.publication = facts.publication;
  now_.started_at = facts.started_at;
  const Publication& publication = schema_.publication;
  now_.settings = {publication.owner, publication.options(), publication.revision,
                   publication.doubted_revision};
  record = with_originals(now_.text(), tables);
}

std::vector<std::shared_ptr<const Table>> PostgresSurvey::past_shapes(
    const std::set<TableId>& followed) const {
  std::set<Oid> oids;
  for (const TableId table : followed) {
    if (!tables[table].is_document()) oids.insert(tables[table].shape->oid);
  }
  return schema_.columns.past_shapes(oids);
}

std::set<std::string> PostgresSurvey::inputs_of(const Table& table, const Column& column) const {
  std::set<std::string> names;
  if (!column.is_generated) return names;
  const std::vector<CatalogColumn>& columns = schema_.catalog.at(table.relation).columns;
  const auto generated = std::ranges::find(columns, column.name, &CatalogColumn::name);
  if (generated == columns.end()) return names;
  for (const CatalogColumn& other : columns) {
    if (generated->inputs.contains(other.number)) names.insert(other.name);
  }
  return names;
}

bool PostgresSurvey::can_resume(TableId table, const std::string& cursor) const {
  const auto& leaves = layouts_[table].leaves;
  const LeavesRead read = parse_leaves_read(cursor);
  return !read.empty() && std::ranges::all_of(read, [&](const auto& leaf) {
    return leaves.contains(leaf.first) && leaves.at(leaf.first).filenode == leaf.second.filenode;
  });
}

bool PostgresSurvey::is_outdated(const std::stop_token& stop) const {
  Connection sql{endpoint(), Connection::Mode::Sql, stop};
  return tables_changed_(sql);
}

Definitions PostgresSurvey::definitions(Definitions::Scope scope,
                                        const std::stop_token& stop) const {
  Connection sql{endpoint(), Connection::Mode::Sql, stop};
  sql.give_way_on_locks();
  Definitions found;
  sql.until_locks_are_free([&] {
    sql.query("BEGIN ISOLATION LEVEL REPEATABLE READ");
    found = read_definitions(sql, scope);
    sql.query("COMMIT");
  });
  if (tables_changed_(sql)) throw RetryError{"the source's tables have changed"};
  return found;
}

std::vector<std::string> PostgresSurvey::open_writers(const std::stop_token& stop) const {
  std::vector<Oid> leaves;
  for (const SourceTable& table : schema_.tables) {
    for (const SourceTable::Leaf& leaf : table.leaves) leaves.push_back(leaf.oid);
  }
  std::vector<std::string> writers;
  for (const ResultRow& row : Connection{endpoint(), Connection::Mode::Sql, stop}.query(
           "SELECT coalesce('server process ' || pid, 'a prepared transaction') || ' has ' ||"
           "       min(relation::regclass::text) || ' open for writing' FROM pg_locks"
           " WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())"
           "   AND relation = ANY ($1::oid[]) AND mode IN ('RowExclusiveLock', "
           "'AccessExclusiveLock')"
           " GROUP BY pid",
           {array_literal(leaves)}))
    writers.push_back(row.text(0));
  return writers;
}

std::unique_ptr<Snapshot> PostgresSurvey::snapshot(SnapshotRequest request) const {
  return std::make_unique<TableSnapshot>(shared(), std::move(request));
}

std::unique_ptr<TableReader> PostgresSurvey::reader(TableId table, std::stop_token stop) const {
  return make_table_reader(shared(), table, std::move(stop));
}

std::unique_ptr<Lookups> PostgresSurvey::lookups(std::stop_token stop) const {
  return make_lookups(shared(), std::move(stop));
}

std::unique_ptr<RowDeleter> PostgresSurvey::deleter(const std::set<TableId>& outboxes,
                                                    std::stop_token stop) const {
  return make_row_deleter(*this, outboxes, std::move(stop));
}

std::unique_ptr<TableAudit> PostgresSurvey::audit(TableId table, std::stop_token stop) const {
  return make_table_audit(shared(), table, std::move(stop));
}

std::optional<Drift> PostgresSurvey::account_for(Lsn commit, const std::stop_token& stop) const {
  const Restore restore = find_restore_before(commit, config_->source, stream_, stop);
  if (restore.proof) throw GapError{*restore.proof};
  return restore.is_suspected ? std::optional{doubt_of_restore()} : std::nullopt;
}

std::unique_ptr<ChangeReader> PostgresSurvey::unread_changes(StreamRequest request) const {
  const std::string copy = "tidemark_verify_" + random_id();
  Connection replication{endpoint(), Connection::Mode::Replication, request.stop};
  try {
    replication.query(fmt::format("SELECT pg_copy_logical_replication_slot({}, {}, true)",
                                  quote_literal(config_->source.slot), quote_literal(copy)));
  } catch (const SqlError& error) {
    throw StopError{
        fmt::format("cannot tell lag from damage without a copy of slot {}: {}",
                    config_->source.slot, error.message()),
        "leave one of max_replication_slots free, and run the pipeline if its slot is missing"};
  }
  request.released = Lsn::never();
  return std::make_unique<SlotReader>(SlotReader::Setup{shared(), std::move(request), copy},
                                      std::move(replication));
}

}  // namespace tidemark::postgres
