#pragma once

#include "sources/mysql/catalog/ledger.h"

namespace tidemark::mysql {

// What DDL has done to a table's rows, by its statements and by the catalog before and after them.
// `news` is null if no statement has named it.
std::optional<Drift> find_drift(const KnownTable& before, const KnownTable& now,
                                const Ledger::News* news);

}  // namespace tidemark::mysql
