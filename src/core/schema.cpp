#include "core/schema.h"

#include <tuple>

namespace tidemark {
namespace {

bool is_same_type(const Type* a, const Type* b) {
  if (a == b || a == nullptr || b == nullptr) return a == b;
  const auto fields = [](const Type& type) {
    return std::tie(type.kind, type.name, type.delimiter, type.standard_name, type.labels,
                    type.is_domain, type.domain_modifier);
  };
  return fields(*a) == fields(*b) && is_same_type(a->element.get(), b->element.get());
}

bool is_same_column(const Column& a, Column b) {
  if (!is_same_type(a.type.get(), b.type.get())) return false;
  b.type = a.type;
  return a == b;
}

}  // namespace

bool is_same_shape(const Table& a, const Table& b) {
  const auto fields = [](const Table& table) {
    return std::tie(table.name, table.relation, table.ancestors, table.other_names, table.oid,
                    table.key, table.declared_key, table.logs_whole_rows, table.deferrable_key,
                    table.partitioned);
  };
  return fields(a) == fields(b) && std::ranges::equal(a.columns, b.columns, is_same_column);
}

}  // namespace tidemark
