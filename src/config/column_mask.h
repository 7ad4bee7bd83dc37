#pragma once

#include "config/shape_rule.h"

// What a mask makes of a column's type.
namespace tidemark {

// MariaDB keeps JSON in a column of text.
bool may_hold_json(const Type& type);
// A blank becomes the replacement that it is in that type. What the type cannot hold gives way to
// a mask that needs none.
Mask fitted_mask(Mask mask, const Type& type);
Column masked_column(Column column, const Mask& fitted);

}  // namespace tidemark
