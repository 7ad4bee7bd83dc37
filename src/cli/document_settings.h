#pragma once

#include <vector>

#include "core/settings.h"
#include "config/document_config.h"

namespace tidemark {

// Throws UsageError.
std::vector<DocumentConfig> read_documents(const Setting& section);

}  // namespace tidemark
