#pragma once

#include "config/config.h"
#include "transform/feed.h"

namespace tidemark {

// Feeds one open sink from a reader that leaves nothing behind, with no journal and no state, until
// the session's stop or `until`. `wakeup` is the one that the reader was given. Closes the sink.
void run_passing_stream(const Config& config, ChangeReader& reader, const Wakeup& wakeup,
                        Feed::Setup setup, std::optional<Lsn> until);

}  // namespace tidemark
