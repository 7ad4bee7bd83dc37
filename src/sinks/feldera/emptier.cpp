#include "sinks/feldera/emptier.h"

#include <fmt/core.h>

#include <utility>

#include "sinks/feldera/event_stream.h"
#include "sinks/feldera/lateness.h"
#include "sinks/feldera/queries.h"

namespace tidemark::feldera {
namespace {

constexpr std::string_view kRestartFix =
    "restart the Feldera pipeline, which empties all its tables; Tidemark then loads its own again";

std::string describe_table(const InputTable& table) {
  return "Feldera table " + display_identifier(table.name.text);
}

}  // namespace

bool has_rows_to_delete(Api& api, const Ownership& ownership, const TableName& source,
                        const InputTable& table) {
  const std::optional<std::string_view> why_shared = ownership.why_shared(table, api.stats());
  if ((why_shared || !table.is_queryable()) &&
      !ownership.may_hold_our_rows(table, api.latest_stats()))
    return false;
  if (!table.is_queryable()) {
    throw StopError{
        fmt::format("{} must be emptied, and no query can read it, since its key is missing or has "
                    "LATENESS",
                    describe_table(table)),
        fmt::format("declare it WITH ('materialized' = 'true'), or {}", kRestartFix)};
  }
  if (why_shared) {
    if (count_rows(api, table) == 0) return false;
    throw shared_destination(source, describe_table(table), *why_shared);
  }
  if (const Field* const late = find_late_column(api, table)) {
    throw StopError{fmt::format("{} must be emptied, and Feldera would ignore the deletes of rows "
                                "that are behind the LATENESS of column {}",
                                describe_table(table), display_identifier(late->name.text)),
                    kRestartFix};
  }
  return true;
}

Emptier::Emptier(Api& api, Uplink& uplink, const Ownership& ownership,
                 std::filesystem::path scratch_dir, std::function<void()> on_progress)
    : api_{api},
      uplink_{uplink},
      ownership_{ownership},
      scratch_dir_{std::move(scratch_dir)},
      on_progress_{std::move(on_progress)} {}

bool Emptier::delete_visible_rows(const TableName& source, const InputTable& table,
                                  const std::function<void()>& before_deleting) {
  if (!has_rows_to_delete(api_, ownership_, source, table)) return false;
  // Nothing is deleted until the list is known to be whole.
  RecordFile rows{scratch_dir_};
  for_each_row(api_, table, table.identifying_fields(), [&](std::string_view row) {
    rows.append(row);
    on_progress_();
  });
  // Another writer may have joined while they were listed.
  if (rows.size() == 0 || !has_rows_to_delete(api_, ownership_, source, table)) return false;
  before_deleting();
  EventStream deletes{uplink_, table, on_progress_};
  while (const auto row = rows.read_next()) deletes.add("delete", *row);
  deletes.flush();
  return true;
}

void Emptier::check_emptied(const InputTable& table, std::uint64_t inserted_since) {
  uplink_.settle();
  const std::uint64_t rows = count_rows(api_, table);
  if (rows <= inserted_since) return;
  const std::string cause = fmt::format("{} kept at least {} rows that were to be deleted",
                                        describe_table(table), rows - inserted_since);
  if (table.has_lateness())
    throw StopError{cause + ", as they are behind its LATENESS", kRestartFix};
  throw RetryError{cause + "; restarting the Feldera pipeline empties it"};
}

}  // namespace tidemark::feldera
