#pragma once

#include "sinks/feldera/api.h"

namespace tidemark::feldera {

// A column by which a row that a query sees lies further behind the newest than its LATENESS, so
// that Feldera would ignore the row's delete. Null if there is none. A newer row that has gone
// since can make others late too, which no query shows.
const Field* find_late_column(Api& api, const InputTable& table);

}  // namespace tidemark::feldera
