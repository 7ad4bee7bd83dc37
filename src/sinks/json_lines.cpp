#include "sinks/json_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/error.h"

namespace tidemark {

JsonLines::JsonLines(const Setting& section) {
  if (const Setting* const format = section.find("format")) std::ignore = format->one_of({"json"});
  if (const Setting* const events = section.find("transaction_events")) {
    transaction_events_ = events->boolean();
  }
}

void JsonLines::bind(const std::vector<SinkTable>& tables) {
  std::vector<std::string> names;
  std::map<TableName, TableName> sources;
  for (const auto& [shape, rename] : tables) {
    const TableName destination{shape->name.schema, rename.value_or(shape->name.table)};
    if (const auto [first, is_new] = sources.emplace(destination, shape->name); !is_new) {
      throw UsageError{fmt::format("duplicate destination: {} and {} would both be written as {}",
                                   first->second.text(), shape->name.text(), destination.text()),
                       "give each its own name in rename"};
    }
    names.resize(std::max(names.size(), shape->id + 1));
    names[shape->id] = destination.table;
  }
  encoder_ = JsonEventEncoder{std::move(names)};
}

bool JsonLines::append(const Event& event, SourceRows& source, Buffer& out) {
  if (!transaction_events_ && (event.op == Op::Begin || event.op == Op::Commit)) return false;
  // An update that brings a row inside a row filter arrives as an insert, but with an update's
  // holes, which a reader that never had the row could not fill.
  Event whole = event;
  if (event.op == Op::Insert) {
    whole.new_row = source.complete(event, event.unchanged_columns()).value_or(event.new_row);
  }
  encoder_.encode(whole, out);
  out.append('\n');
  return true;
}

}  // namespace tidemark
