#include "sources/postgres/lost_commits.h"

namespace tidemark::postgres {
namespace {

// A standby that was being read when it was promoted keeps all that it had shown.
bool has_failed_over(const StreamFacts& facts, const SourceMemory& memory) {
  if (!memory.released || Bookmark::of(*memory.released).timeline == facts.timeline.id)
    return false;
  const auto record = StreamRecord::of(memory);
  return record && record->server == facts.server && record->started_at != facts.started_at;
}

bool may_leave_values_out(const SourceTable& table, Connection& sql) {
  if (table.shape->logs_whole_rows) return false;
  const Result toasted = sql.query(
      "SELECT oid FROM pg_class"
      " WHERE oid = ANY ($1::oid[]) AND pg_relation_size(nullif(reltoastrelid, 0)) > 0",
      {table.leaf_array()});
  return !toasted.empty();
}

}  // namespace

Drift doubt_of_restore() {
  return {.reason = "is on a server that may have been restored",
          .removal = Removal::InMirrors,
          .only_mirrors = true,
          .uncertain = true,
          .must_be_checked = true};
}

void doubt_mirrors(Survey& survey) {
  for (SurveyedTable& table : survey.tables) {
    if (!table.gone_at) table.drift = worse(table.drift, doubt_of_restore());
  }
}

void doubt_lookups_after_failover(PostgresSurvey& survey, const SourceMemory& memory,
                                  Connection& sql) {
  if (survey.gap || !has_failed_over(survey.stream(), memory)) return;
  for (const SourceTable& source : survey.schema().tables) {
    if (source.hidden || !(source.is_document() || may_leave_values_out(source, sql))) continue;
    std::optional<Drift>& drift = survey.tables[source.shape->id].drift;
    // A value is read only for a row that the stream has, but a query can find a new document.
    drift = worse(drift, Drift{.reason = "may hold values that a failover lost",
                               .removal = source.is_document() ? Removal::InMirrors : Removal::None,
                               .only_mirrors = true,
                               .uncertain = true});
  }
}

}  // namespace tidemark::postgres
