#include "core/schema.h"

#include <fmt/core.h>

#include <tuple>

namespace tidemark {
namespace {

bool is_same_composite(const Composite* a, const Composite* b) {
  if (a == b || a == nullptr || b == nullptr) return a == b;
  return std::ranges::equal(a->fields, b->fields, [](const auto& x, const auto& y) {
    return x.name == y.name && x.type == y.type &&
           is_same_composite(x.composite.get(), y.composite.get());
  });
}

bool is_same_type(const Type* a, const Type* b) {
  if (a == b || a == nullptr || b == nullptr) return a == b;
  const auto fields = [](const Type& type) {
    return std::tie(type.kind, type.name, type.delimiter, type.standard_name, type.labels,
                    type.is_domain, type.domain_modifier, type.source_name);
  };
  return fields(*a) == fields(*b) && is_same_type(a->element.get(), b->element.get()) &&
         is_same_composite(a->composite.get(), b->composite.get());
}

std::string script_string(std::string_view text) {
  std::string quoted{'"'};
  for (const char c : text) (quoted += c == '"' || c == '\\' ? "\\" : "") += c;
  return quoted + '"';
}

bool is_same_column(const Column& a, Column b) {
  if (!is_same_type(a.type.get(), b.type.get())) return false;
  b.type = a.type;
  return a == b;
}

}  // namespace

std::string type_text(const Column& column) {
  // The modifier of a character type or a numeric counts the four bytes of a value's header.
  constexpr std::int32_t kHeader = 4;
  const Type& scalar = column.type->element ? *column.type->element : *column.type;
  const std::int32_t modifier =
      std::max({column.type_modifier, column.type->domain_modifier, scalar.domain_modifier});
  if (modifier < 0 || scalar.kind == TypeKind::Interval) return column.type->name;
  std::string limits = std::to_string(modifier);
  if (scalar.kind == TypeKind::Numeric || scalar.standard_name == "numeric") {
    // The scale is signed, in eleven bits.
    limits = fmt::format("{},{}", (modifier - kHeader) >> 16,
                         (((modifier - kHeader) & 0x7FF) ^ 1024) - 1024);
  } else if (scalar.standard_name == "varchar" || scalar.standard_name == "bpchar") {
    limits = std::to_string(modifier - kHeader);
  }
  std::string text = column.type->name;
  return text.insert(std::min({text.find(" with"), text.find('['), text.size()}),
                     '(' + limits + ')');
}

std::string whole_rows_fix(const Table& table) {
  if (table.dialect == Dialect::MongoDb) {
    return fmt::format(
        "db.getSiblingDB({}).runCommand({{collMod: {}, changeStreamPreAndPostImages: {{enabled: "
        "true}}}});",
        script_string(table.name.schema), script_string(table.name.table));
  }
  return fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL;{}", table.name.sql(),
                     table.partitioned ? " and the same for each partition" : "");
}

bool is_same_shape(const Table& a, const Table& b) {
  const auto fields = [](const Table& table) {
    return std::tie(table.name, table.relation, table.ancestors, table.other_names, table.oid,
                    table.key, table.declared_key, table.logs_whole_rows, table.deferrable_key,
                    table.partitioned, table.is_namesake);
  };
  return fields(a) == fields(b) && std::ranges::equal(a.columns, b.columns, is_same_column);
}

}  // namespace tidemark
