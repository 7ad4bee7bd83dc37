// Ends a Feldera transaction that holds part of a source transaction, without showing that part.
//
// Feldera has no rollback, and an open transaction freezes every view. But inside one a query sees
// the tables as they were before it, and TouchedKeys knows what it changed. So each touched key is
// given its old row again, or deleted if it had none, and the commit then changes nothing.
//
// A key only ever goes back to its old state, so an undo that is cut short can be repeated, or the
// transaction completed by a replay after all.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "core/error.h"
#include "sinks/feldera/touched_keys.h"
#include "sinks/feldera/uplink.h"

namespace tidemark::feldera {

// Undoes and commits the uplink's open transaction. If its content is not known in full, this
// sends nothing and throws RetryError, since the transaction may be one that its owner will end.
void undo_transaction(Api& api, Uplink& uplink, TouchedKeys& touched,
                      const std::vector<InputTable>& inputs,
                      const std::filesystem::path& scratch_dir,
                      const std::function<void()>& on_progress);

}  // namespace tidemark::feldera
