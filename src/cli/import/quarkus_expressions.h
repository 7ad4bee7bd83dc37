#pragma once

#include "cli/import/connector_file.h"

namespace tidemark::importing {

// Reads ${NAME}, ${NAME:default}, $$ and \$ in each value as Quarkus does. A name that is not
// another property's becomes Connect's ${env:NAME}. Throws UsageError.
PropertyMap with_expressions_expanded(const PropertyMap& properties);

}  // namespace tidemark::importing
