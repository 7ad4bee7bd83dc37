#pragma once

#include <vector>

#include "config/document_config.h"
#include "core/settings.h"

namespace tidemark {

// Throws UsageError.
std::vector<DocumentConfig> read_documents(const Setting& section);

}  // namespace tidemark
