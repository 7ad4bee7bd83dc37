#pragma once

#include <functional>
#include <stop_token>

#include "os/wait.h"

namespace tidemark {

// Runs `work` with a token that is set when `stop` is, or after `limit`. Throws RetryError if the
// limit cancels it.
void run_within(Duration limit, const std::stop_token& stop,
                const std::function<void(const std::stop_token&)>& work);

}  // namespace tidemark
