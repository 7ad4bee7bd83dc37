// No server records that one table is a copy of another, so this goes by what copies look like.
#pragma once

#include "core/schema.h"

namespace tidemark {

// Whether `name` has the whole of `other` in it, and not as a part of a word: _orders_gho and
// orders2 are named after orders, and reorders is not.
bool is_named_after(const TableName& name, const TableName& other);

// Whether the name alone suggests a copy. The same name does so only in a schema such as `backup`,
// since each tenant's schema has it too.
bool has_name_of_copy(const TableName& name, const TableName& other);

// The less a table's name suggests a copy, the more columns it must share with the original, keys
// and timestamps aside: one for users_backup, most for users_extra, and nearly all under an
// unrelated name. Collections have only their names to go by.
bool looks_like_copy(const Table& table, const Table& original);

// Describes `original` as the origin of `table`, with an entry for each of its columns. If they
// share other columns, a new one in the place of a missing one is taken for that one, renamed.
Original as_original_of(const Table& table, const Table& original);

// The table's names and its columns', with no guess about a copy's.
Original as_original(const Table& original);

}  // namespace tidemark
