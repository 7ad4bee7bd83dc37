#include "sinks/admission.h"

#include <algorithm>
#include <iterator>

namespace tidemark {

std::map<TableId, Problem> admit_tables(const SinkContext& context,
                                        const std::function<void(const SinkTable&)>& admit) {
  const bool has_had_tables = !context.recorded_tables.empty();
  const auto is_newcomer = [&](const SinkTable& table) {
    return has_had_tables && context.new_tables.contains(table.shape->id) &&
           context.optional_tables.contains(table.shape->id);
  };
  // Newcomers come last, so that none takes the place of another table.
  std::vector<SinkTable> tables;
  std::ranges::remove_copy_if(context.tables, std::back_inserter(tables), is_newcomer);
  std::ranges::copy_if(context.tables, std::back_inserter(tables), is_newcomer);
  std::map<TableId, Problem> unheld;
  for (const SinkTable& table : tables) {
    try {
      admit(table);
    } catch (const StopError& error) {
      // Settings that do not fit a table which they were written for are a mistake in the config.
      const bool is_mistake =
          dynamic_cast<const UsageError*>(&error) != nullptr && !is_newcomer(table);
      if (is_mistake || !context.optional_tables.contains(table.shape->id)) throw;
      unheld[table.shape->id] = {std::string{error.cause()}, std::string{error.fix()}};
    }
  }
  if (!has_had_tables && !tables.empty() && unheld.size() == tables.size())
    throw StopError{unheld.begin()->second.cause, unheld.begin()->second.fix};
  return unheld;
}

}  // namespace tidemark
