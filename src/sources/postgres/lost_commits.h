// Doubts about copies that may hold the effects of commits that the server no longer has.
#pragma once

#include "sources/source.h"

namespace tidemark::postgres {

// For a server that may have been restored.
void doubt_mirrors(Survey& survey);

}  // namespace tidemark::postgres
