#pragma once

#include "engine/stage.h"

namespace tidemark {

// Whether the lane's sink, or a setting that all lanes share, differs. True if `now` lacks the
// lane.
bool has_other_settings(const Stage& before, const Stage& now, const std::string& lane);
// Whether a table that the lane gets differs in any way that the lane could tell. Both must have
// it.
bool has_other_tables(const Stage& before, const Stage& now, const std::string& lane);

}  // namespace tidemark
