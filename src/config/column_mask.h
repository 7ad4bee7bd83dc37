#pragma once

#include "config/shape_rule.h"

// What a mask makes of a column's type.
namespace tidemark {

// MariaDB keeps JSON in a column of text.
bool may_hold_json(const Type& type);
// Adapts a mask to a type. A blank becomes the type's zero value, or null if it has none. A
// replacement that the type cannot hold becomes a text constant.
Mask fitted_mask(Mask mask, const Type& type);
Column masked_column(Column column, const Mask& fitted);

}  // namespace tidemark
