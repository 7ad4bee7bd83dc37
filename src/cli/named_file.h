#pragma once

#include <string>

namespace tidemark {

// A file that the command line names, which may be a pipe. Throws UsageError, also for one that is
// too large or never ends.
std::string read_named_file(const std::string& path);

}  // namespace tidemark
