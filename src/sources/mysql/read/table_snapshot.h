#pragma once

#include "sources/mysql/survey/mysql_survey.h"

namespace tidemark::mysql {

// Tables that need not be exact are read in ranges of their keys, side by side, each piece in a
// short transaction of its own. So no lock is taken, and none is held while a sink is waited for.
std::unique_ptr<Snapshot> make_snapshot(const std::shared_ptr<const MySqlSurvey>& survey,
                                        SnapshotRequest request);

}  // namespace tidemark::mysql
