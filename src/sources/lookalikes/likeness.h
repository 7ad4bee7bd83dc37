// No server records that one table is a copy of another, so this goes by what copies look like.
#pragma once

#include "core/schema.h"

namespace tidemark {

// Whether `name` has the whole of `other` in it, and not as a part of a word: _orders_gho and
// orders2 are named after orders, and reorders is not.
bool is_named_after(const TableName& name, const TableName& other);

// A table looks like a copy if all the columns of one are in the other, or if it is named after the
// original and half of them are. Collections have only their names to go by.
bool looks_like_copy(const Table& table, const Table& original);

// Describes `original` as the origin of `table`. If `table` is named after it, a new column in the
// place of a missing one is taken for that column, renamed.
Original as_original_of(const Table& table, const Table& original);

}  // namespace tidemark
