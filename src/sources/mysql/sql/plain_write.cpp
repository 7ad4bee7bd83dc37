#include "sources/mysql/sql/plain_write.h"

namespace tidemark::mysql {
namespace {

// A stored function with one of these names must be in backquotes or have its database.
bool is_reserved_before_bracket(const Token& word) {
  return word.is_one_of({"and",          "between", "binary",
                         "by",           "case",    "char",
                         "convert",      "decimal", "else",
                         "exists",       "if",      "in",
                         "index",        "key",     "left",
                         "like",         "not",     "or",
                         "replace",      "right",   "select",
                         "then",         "values",  "when",
                         "where",        "xor",     "current_timestamp",
                         "utc_timestamp"});
}

// The built-in functions that heartbeat and checksum tools use, and that every server has.
bool is_built_in(const Token& word) {
  return word.is_one_of({"abs",       "bit_xor",     "cast",   "coalesce",
                         "concat",    "concat_ws",   "conv",   "count",
                         "crc32",     "date_format", "floor",  "from_unixtime",
                         "greatest",  "hex",         "ifnull", "isnull",
                         "least",     "length",      "lower",  "lpad",
                         "max",       "md5",         "min",    "name_const",
                         "now",       "nullif",      "round",  "sha1",
                         "substring", "sum",         "trim",   "unix_timestamp",
                         "upper"});
}

bool may_call_stored_function(TokenReader in) {
  for (bool is_qualified = false; !in.empty();) {
    const Token& name = in.take();
    if (name.can_be_name() && in.peek().is("(")) {
      // With a space before the bracket, even `count` can be a stored function.
      const bool is_adjacent = in.peek().at == name.at + name.text.size();
      if (is_qualified || name.kind != Token::Kind::Word ||
          !(is_reserved_before_bracket(name) || (is_adjacent && is_built_in(name))))
        return true;
    }
    is_qualified = name.is(".");
  }
  return false;
}

// After a table's name: whether the list of tables ends with it.
bool is_only_table(TokenReader in) {
  while (!in.empty() && !in.peek().is_one_of({")", "where", "group", "order", "limit", "update"})) {
    if (in.peek().is(",")) return false;
    if (in.peek().is("(")) {
      in.take_list();
    } else {
      in.take();
    }
  }
  return true;
}

// Collects the tables that the statement reads. Returns false if they cannot be determined.
bool find_reads(TokenReader in, const TakeTable& take_table, std::set<TableName>& reads) {
  while (!in.empty()) {
    const Token& word = in.take();
    if (word.is_one_of({"join", "straight_join", "table", "with"})) return false;
    if (!word.is("from") || in.skip({"dual"})) continue;
    const std::optional<TableName> table = take_table(in);
    if (!table || !is_only_table(in)) return false;
    reads.insert(*table);
  }
  return true;
}

}  // namespace

UnknownWrite read_write(TokenReader in, const TakeTable& take_table) {
  const bool may_join = in.peek().is_one_of({"update", "delete"});
  if (!in.skip_one_of({"insert", "replace", "update", "delete", "repair"})) return {};
  while (in.skip_one_of(
      {"low_priority", "high_priority", "delayed", "quick", "ignore", "into", "from", "table"})) {
  }
  UnknownWrite write{take_table(in)};
  if (may_join && !in.empty() && !in.peek().is_one_of({"set", "where", "order", "limit"}))
    return {};
  if (may_call_stored_function(in) || !find_reads(in, take_table, write.reads)) return {};
  return write;
}

}  // namespace tidemark::mysql
