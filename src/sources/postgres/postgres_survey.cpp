#include "sources/postgres/postgres_survey.h"

#include <fmt/core.h>

#include "core/digest.h"
#include "core/text.h"
#include "os/process.h"
#include "sources/postgres/catalog/drift.h"
#include "sources/postgres/read/live_readers.h"
#include "sources/postgres/read/pages_read.h"
#include "sources/postgres/read/table_snapshot.h"
#include "sources/postgres/stream/slot_reader.h"
#include "sources/postgres/upgrades.h"

namespace tidemark::postgres {

PostgresSurvey::PostgresSurvey(std::shared_ptr<const Config> config, SourceSchema schema,
                               Connection& sql, const SourceMemory& memory, bool has_published)
    : config_{std::move(config)},
      schema_{std::move(schema)},
      tables_changed_{notice_changes(sql, *config_, schema_)},
      before_{StreamRecord::of(memory)} {
  database = schema_.database;
  id = schema_.id;
  may_have_bad_text = ServerText::needs_conversion_here(schema_.encoding);
  is_published = schema_.is_published;
  const bool is_upgraded = before_ && is_upgrade_of(*before_, schema_, sql);
  describe_tables(sql, is_upgraded);
  // A change to the publication cannot be told from the upgrade's, so then every table has changed.
  keep_known_listings(is_upgraded && schema_.is_published && !has_published && before_ &&
                      before_->settings &&
                      before_->settings->options == schema_.publication.options());
  for (const auto& [table, layout] : schema_.gone) {
    tables.push_back({.shape = table.shape, .key = table.shape->key, .gone_at = table.gone_at});
    now_.gone[table.shape->name] = layout;
  }
}

void PostgresSurvey::keep_known_listings(bool are_all_renumbered) {
  for (SurveyedTable& table : tables) {
    StreamRecord::Listing listing{table.listing, table.listing};
    if (before_ && before_->listings.contains(table.shape->name)) {
      const StreamRecord::Listing& then = before_->listings.at(table.shape->name);
      if (are_all_renumbered || then.in_catalog == table.listing) listing.known = then.known;
    }
    table.listing = listing.known;
    now_.listings[table.shape->name] = listing;
  }
}

void PostgresSurvey::describe_tables(Connection& sql, bool is_upgraded) {
  const StreamRecord* const before =
      before_ && (is_upgraded || is_database(before_->server, id)) ? &*before_ : nullptr;
  const std::map<TableName, TableLayout> none;
  auto earlier = before != nullptr ? before->layouts : none;
  std::vector<LayoutReading> readings =
      read_layouts(sql, schema_.catalog, schema_.tables, is_upgraded ? none : earlier);
  const std::string role = quoted_role(sql);
  for (const SourceTable& table : schema_.tables) {
    auto& [layout, clues] = readings[table.shape->id];
    if (table.shape->oid != 0) layout.doubted_through = schema_.columns.doubted_through(table.oid);
    const auto then = earlier.find(table.shape->name);
    if (is_upgraded && then != earlier.end()) then->second = after_upgrade(then->second, layout);
    tables.push_back(
        {.shape = table.shape,
         .listing = table.listing,
         .key = table.shape->key,
         .is_only_joined = table.hidden,
         .drift = then == earlier.end() ? std::nullopt : find_drift(then->second, layout, clues),
         .read_obstacles = load_obstacles(schema_.catalog, table, role)});
    if (layout.oid != 0) now_.layouts[table.shape->name] = layout;
    layouts_.push_back(layout);
  }
  describe_documents();
  std::set<TableName> present;
  for (const SurveyedTable& table : tables) present.insert(table.shape->name);
  for (const auto& [name, layout] : earlier) {
    const CatalogTable* const table = schema_.catalog.find(layout.oid);
    if ((table == nullptr || table->name != name) && !present.contains(name))
      dropped.push_back(name);
  }
  // In case something else was set and set back. A mirror is mended in place, so that is cheap.
  for (SurveyedTable& table : schema_.has_new_owner ? tables : std::span<SurveyedTable>{}) {
    table.drift = worse(table.drift, Drift{.reason = "is in a publication that was altered",
                                           .removal = Removal::InMirrors,
                                           .only_mirrors = true,
                                           .uncertain = true});
  }
}

void PostgresSurvey::describe_documents() {
  for (const Document& document : schema_.documents) {
    SurveyedTable& table = tables[document.shape->id];
    table.query_digest = hex(sha256(document.config->query + document.signature)).substr(0, 16);
    table.key = document.root_key;
    table.root = document.root->id;
    layouts_[document.shape->id].leaves = layouts_[document.root->id].leaves;
    for (const auto& link : document.links) {
      table.reads.insert(link.first);
      std::optional<Drift> drift = tables[link.first].drift;
      if (!drift || drift->only_mirrors) continue;
      drift->reason =
          fmt::format("reads {}, which {}", tables[link.first].shape->name.text(), drift->reason);
      table.drift = worse(table.drift, drift);
    }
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
    if (!is_upgraded) bookmark.evidence = Bookmark::of(*memory.released).evidence;
  }
  if (facts.slot) kept_from = bookmark.at(facts.slot->confirmed);
  for (const SourceTable& table : facts.slot ? schema_.tables : std::span<SourceTable>{}) {
    tables[table.shape->id].may_hide_more =
        schema_.columns.may_learn_names(table.oid, facts.slot->confirmed);
  }
  now_.server = facts.server;
  now_.slot = facts.slot_name;
  now_.publication = facts.publication;
  const Publication& publication = schema_.publication;
  now_.settings = {publication.owner, publication.options(), publication.revision,
                   publication.doubted_revision};
  record = now_.text();
}

std::vector<std::shared_ptr<const Table>> PostgresSurvey::past_shapes(
    const std::set<TableId>& followed) const {
  std::set<Oid> oids;
  for (const TableId table : followed) {
    if (!tables[table].is_document()) oids.insert(tables[table].shape->oid);
  }
  return schema_.columns.past_shapes(oids);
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
