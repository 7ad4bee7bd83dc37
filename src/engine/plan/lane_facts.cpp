#include <fmt/core.h>

#include "core/digest.h"
#include "core/text.h"
#include "engine/lane/outbox_cleaner.h"
#include "engine/plan/lane_plan.h"
#include "engine/plan/locators.h"
#include "transform/expression_inputs.h"
#include "transform/outbox_router.h"
#include "transform/shape_digest.h"
#include "transform/sink_view.h"

namespace tidemark {
namespace {

// What a row is known by in the sink.
std::string key_text(const ShapePlan& plan, const std::string& rules) {
  std::string text;
  for (const std::size_t column : plan.shaped->key) {
    const bool is_masked = plan.shaped != plan.source && plan.origins[column].mask;
    ((text += plan.shaped->columns[column].name) += is_masked ? rules : "") += '\0';
  }
  return text;
}

CopyIdentity identity_of(const SinkConfig& sink, const SurveyedTable& table, const ShapePlan& plan,
                         const std::string& variant) {
  const Table& shape = *table.shape;
  const std::string rules = digest_of_rules(sink.shape, shape);
  const auto rename = sink.rename.find(shape.name);
  const std::string key = key_text(plan, rules);
  const bool is_mirror = sink.sink->capabilities().mirrors_tables;
  // A log's digest ends with that of its expressions alone, which plan_lane() compares.
  const std::string expressions = is_mirror ? "" : digest_of_expressions(plan);
  // A log keeps what it was sent, but a mirror must not go on showing a column that is now hidden.
  return {.relation = shape.relation,
          .listing = table.listing,
          .rename = rename == sink.rename.end() ? "" : rename->second,
          .variant = variant + table.query_digest + (is_mirror ? rules : ""),
          .rules = expressions.empty() ? rules : rules + '/' + expressions,
          .place = hex(sha256(variant + '\0' + key).substr(0, 8)),
          .inputs = plan.numbers_read};
}

std::map<std::string, int> outbox_inputs(const Config& config, const SinkConfig& sink,
                                         const ShapePlan& plan) {
  const OutboxConfig* const outbox = outbox_for(config, sink);
  if (outbox == nullptr || !outbox->holds(*plan.shaped) || sink.name == OutboxCleaner::kName)
    return {};
  return OutboxRouter{*outbox, {plan.shaped}}.numbers_read(*plan.shaped);
}

// What the sink's names have meant in the table, which it may know under a former name. The planner
// keeps that in only one record of each table.
const CopyIdentity* recorded_identity(const SinkRecord& record, const Table& table) {
  const auto is_of_table = [&](const auto& entry) {
    const CopyIdentity& identity = entry.second.identity;
    return identity.relation == table.relation && !identity.inputs.empty();
  };
  auto found = record.tables.find(table.name);
  if (found == record.tables.end() || !is_of_table(*found))
    found = std::ranges::find_if(record.tables, is_of_table);
  return found == record.tables.end() ? nullptr : &found->second.identity;
}

// See CopyIdentity::handed_over. Throws StopError if a name has gone to a newcomer.
std::map<std::string, Lsn> follow_names(const SinkConfig& sink, const Table& table,
                                        const CopyIdentity& now, const State& state, Lsn end) {
  const auto record = state.sinks.find(sink.name);
  if (now.inputs.empty() || record == state.sinks.end()) return {};
  const CopyIdentity* const before = recorded_identity(record->second, table);
  if (before == nullptr) return {};
  std::map<std::string, Lsn> names = before->handed_over;
  const Lsn cursor = record->second.lane.cursor.value_or(Lsn{});
  std::erase_if(names, [&](const auto& entry) { return entry.second <= cursor; });
  for (const std::string& name : names_handed_over(before->inputs, now.inputs, sink.shape, table))
    names[name] = end;
  return names;
}

// A row outside the filter is deleted wherever we may have written it, and may as well be
// another's.
void refuse_filter_if_shared(const SinkConfig& sink, const Table& table, const TableStatus& there) {
  if (!sink.shared.value_or(there.shared || there.has_other_writers)) return;
  throw StopError{
      fmt::format("where would delete other writers' rows of {}, whose place in the sink is shared",
                  table.name.text()),
      "give the sink a place of its own; or filter with row_filters under [source]; or set shared "
      "= false "
      "in the sink to have those rows deleted"};
}

// A glob may go on following an outbox under a new name, and its events would pass as plain rows.
void refuse_renamed_outbox(const OutboxConfig& outbox, const SinkConfig& sink,
                           const Survey& survey) {
  const auto is_vacant_outbox = [&](const TableName& name) {
    return any_matches(outbox.tables, name) &&
           std::ranges::none_of(survey.tables, [&](const SurveyedTable& table) {
             return !table.gone_at && table.shape->name == name;
           });
  };
  for (const SurveyedTable& table : survey.tables) {
    const Table& shape = *table.shape;
    if (table.gone_at || outbox.holds(shape) ||
        std::ranges::none_of(shape.other_names, is_vacant_outbox) ||
        !(sink.tables.empty() || is_or_was_among(shape, sink.tables)))
      continue;
    throw StopError{
        fmt::format("an outbox has been renamed to {}", shape.name.text()),
        fmt::format(
            "list it by its new name under [outbox]{}, or put it in exclude_tables if it "
            "has been retired; then run `tidemark reload`",
            sink.tables.empty() || shape.is_among(sink.tables) ? "" : " and in the sink's tables")};
  }
}

// Outbox rows that are there at the start may be deleted only if every sink is loaded with them.
bool loads_outboxes_everywhere(const Config& config, const Survey& survey) {
  return config.source.snapshot != SnapshotMode::Never &&
         std::ranges::all_of(config.sinks, [&](const SinkConfig& sink) {
           const OutboxConfig* const outbox = outbox_for(config, sink);
           return std::ranges::all_of(survey.tables, [&](const SurveyedTable& table) {
             return outbox == nullptr || !outbox->holds(*table.shape) || !gets_table(sink, table) ||
                    operations_of(sink.shape, *table.shape).has(Op::Read);
           });
         });
}

}  // namespace

LaneFacts lane_facts(const Config& config, const Survey& survey, const SinkConfig& sink,
                     SinkStatus status, const State& state) {
  LaneFacts facts{.name = sink.name,
                  .capabilities = sink.sink->capabilities(),
                  .status = std::move(status),
                  .can_resume = std::bind_front(&Survey::can_resume, &survey),
                  .stream_epoch = state.epoch,
                  .source_end = survey.end,
                  .snapshot = config.source.snapshot,
                  .on_drift = config.source.on_drift,
                  .streams_new_tables = survey.dialect != Dialect::Postgres};
  const bool is_cleaner = sink.name == OutboxCleaner::kName;
  const OutboxConfig* const outbox = outbox_for(config, sink);
  if (outbox != nullptr && !is_cleaner) refuse_renamed_outbox(*outbox, sink, survey);
  for (const SurveyedTable& table : survey.tables) {
    if (!gets_table(sink, table)) continue;
    const Table& shape = *table.shape;
    const ShapePlan plan = plan_shape(sink.shape, shape, shape);
    const auto there = facts.status.tables.find(shape.id);
    facts.copies.push_back(
        {shape.id, shape.name,
         identity_of(sink, table, plan,
                     there == facts.status.tables.end() ? "" : there->second.variant),
         gets_by_key(config, sink, table), sends_every_operation(sink.shape, shape),
         is_cleaner || (outbox != nullptr && outbox->holds(shape)),
         filters_rows(sink.shape, shape)});
    LaneFacts::Copy& copy = facts.copies.back();
    copy.is_listed_since_named = table.is_listed_since_named;
    copy.identity.locators = locators_of(plan, facts);
    copy.identity.inputs.merge(outbox_inputs(config, sink, plan));
    copy.identity.handed_over = follow_names(sink, shape, copy.identity, state, survey.end);
    if (copy.is_filtered && there != facts.status.tables.end())
      refuse_filter_if_shared(sink, shape, there->second);
    if (there != facts.status.tables.end() && !there->second.former_variant.empty())
      copy.former_identity = identity_of(sink, table, plan, there->second.former_variant);
    if (sink.schema_events && !copy.is_outbox) copy.shape_digest = shape_digest(*plan.shaped);
  }
  for (const auto& [name, other] : state.sinks) {
    // All webhooks have one incarnation, so only a sink that has left can be this one.
    facts.is_known_by_another_name |= config.find_sink(name) == nullptr && other.lane.epoch &&
                                      other.lane.incarnation == facts.status.incarnation &&
                                      name != OutboxCleaner::kName;
    facts.pipeline_has_copied |= std::ranges::any_of(other.tables, [](const auto& entry) {
      const CopyJob* const job = entry.second.job();
      return entry.second.copied_at || (job != nullptr && !job->is_load());
    });
  }
  if (!is_cleaner) return facts;
  const auto record = state.sinks.find(sink.name);
  const auto since =
      record == state.sinks.end() ? LaneRecord::Break::None : record->second.lane.stream_break;
  facts.may_copy = since != LaneRecord::Break::None && loads_outboxes_everywhere(config, survey);
  facts.on_drift = OnDrift::Warn;
  facts.is_cleaner = true;
  return facts;
}

}  // namespace tidemark
