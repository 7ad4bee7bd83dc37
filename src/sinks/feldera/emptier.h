#pragma once

#include <filesystem>
#include <functional>

#include "sinks/feldera/ownership.h"
#include "sinks/feldera/uplink.h"

namespace tidemark::feldera {

// Whether a TRUNCATE may have rows to delete. Throws StopError if they cannot all be deleted, or
// may be another writer's. Changes nothing.
bool has_rows_to_delete(Api& api, const Ownership& ownership, const TableName& source,
                        const InputTable& table);

// Feldera has no TRUNCATE, so a table is emptied by listing its rows and deleting each.
class Emptier {
 public:
  Emptier(Api& api, Uplink& uplink, const Ownership& ownership, std::filesystem::path scratch_dir,
          std::function<void()> on_progress);

  // Deletes the rows that a query sees, which must not be changing. False if none was deleted.
  // Throws StopError, before it sends anything, if they cannot all go or may be another writer's.
  bool delete_visible_rows(
      const TableName& source, const InputTable& table,
      const std::function<void()>& before_deleting = [] {});
  // Throws if the table kept rows that were deleted, since Feldera ignores a delete silently. Call
  // outside a transaction.
  void check_emptied(const InputTable& table, std::uint64_t inserted_since);

 private:
  Api& api_;
  Uplink& uplink_;
  const Ownership& ownership_;
  std::filesystem::path scratch_dir_;
  std::function<void()> on_progress_;
};

}  // namespace tidemark::feldera
