// Finds the run among the files that an earlier process left.
//
// After a power cut there may be several chains: trimmed segments come back before a hole, unsynced
// ones survive after another, and a cleared run returns. Their order cannot tell which one a lane
// depends on, so a sync marks each segment, after it has made the directory and all earlier
// segments durable. The newest marked segment therefore lies in the chain that was synced last.
#pragma once

#include <deque>
#include <vector>

#include "journal/segment_file.h"

namespace tidemark::journal {

// The numbers of the directory's segment files, in ascending order.
std::vector<std::uint64_t> list_segments(FileSystem& files, const std::filesystem::path& directory);

// Changes nothing. The last segment's file may hold more than its `end`. Throws FileError for a
// file that may be sound but cannot be read now, since going on without it could lose changes.
std::deque<Segment> recover_run(FileSystem& files, const std::filesystem::path& directory,
                                const std::vector<std::uint64_t>& numbers, const Epoch& epoch,
                                Lsn synced_below);

}  // namespace tidemark::journal
