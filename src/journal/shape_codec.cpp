#include "journal/shape_codec.h"

namespace tidemark::journal {
namespace {

constexpr int kDeepestType = 64;

void put(ByteWriter& out, const std::string& text) { out.text(text); }
void put(ByteWriter& out, std::size_t index) { out.number(index); }
void put(ByteWriter& out, const TableName& name) {
  out.text(name.schema);
  out.text(name.table);
}

template <typename List>
void put_list(ByteWriter& out, const List& list) {
  out.number(list.size());
  for (const auto& item : list) put(out, item);
}

std::string read_string(ByteReader& in) { return std::string{in.text()}; }
TableName read_name(ByteReader& in) { return {read_string(in), read_string(in)}; }

template <typename List, typename ReadItem>
void read_list(ByteReader& in, List& list, ReadItem read_item) {
  for (std::size_t left = in.count(); left > 0; --left) list.insert(list.end(), read_item(in));
}

std::string encode_type(const Type& type) {
  std::string bytes;
  ByteWriter out{bytes};
  out.choice(type.kind);
  out.text(type.name);
  out.text(type.element ? encode_type(*type.element) : "");
  out.raw({&type.delimiter, 1});
  out.text(type.standard_name);
  out.flag(type.labels.has_value());
  if (type.labels) put_list(out, *type.labels);
  out.flag(type.is_domain);
  out.int32(type.domain_modifier);
  out.text(type.source_name);
  return bytes;
}

void put_column(ByteWriter& out, const Column& column) {
  ensure(column.type != nullptr, "a column has a type");
  out.text(column.name);
  out.text(encode_type(*column.type));
  out.int32(column.type_modifier);
  out.flag(column.nullable);
  out.flag(column.is_generated);
  out.flag(column.default_sql.has_value());
  if (column.default_sql) out.text(*column.default_sql);
  out.flag(column.key_only);
  out.int32(column.identity.number);
  out.flag(column.identity.is_uncertain);
  put_list(out, column.identity.other_names);
  put_list(out, column.identity.shared_names);
  out.int32(column.number);
}

}  // namespace

std::string encode_shape(const Table& table) {
  std::string bytes;
  ByteWriter out{bytes};
  out.number(table.id);
  put(out, table.name);
  out.number(table.relation);
  put_list(out, table.ancestors);
  put_list(out, table.other_names);
  out.number(table.oid);
  out.number(table.columns.size());
  for (const Column& column : table.columns) put_column(out, column);
  put_list(out, table.key);
  put_list(out, table.declared_key);
  out.flag(table.logs_whole_rows);
  out.flag(table.deferrable_key);
  out.flag(table.partitioned);
  out.flag(table.is_namesake);
  out.choice(table.dialect);
  return bytes;
}

std::shared_ptr<const Table> ShapeDecoder::decode(std::string_view bytes) {
  return tables_.get(bytes, [&] {
    ByteReader in{bytes};
    auto table = std::make_shared<Table>();
    table->id = in.number();
    table->name = read_name(in);
    table->relation = in.uint32();
    read_list(in, table->ancestors, read_name);
    read_list(in, table->other_names, read_name);
    table->oid = in.uint32();
    read_list(in, table->columns, [&](ByteReader& from) { return read_column(from); });
    const auto read_index = [&](ByteReader& from) {
      const std::size_t index = from.number();
      if (index >= table->columns.size()) throw_malformed("a key names no column");
      return index;
    };
    read_list(in, table->key, read_index);
    read_list(in, table->declared_key, read_index);
    table->logs_whole_rows = in.flag();
    table->deferrable_key = in.flag();
    table->partitioned = in.flag();
    table->is_namesake = in.flag();
    table->dialect = in.choice(Dialect::MongoDb);
    in.require_end();
    return table;
  });
}

Column ShapeDecoder::read_column(ByteReader& in) {
  Column column;
  column.name = in.text();
  column.type = decode_type(in.text(), 0);
  column.type_modifier = in.int32();
  column.nullable = in.flag();
  column.is_generated = in.flag();
  if (in.flag()) column.default_sql = in.text();
  column.key_only = in.flag();
  column.identity.number = in.int32();
  column.identity.is_uncertain = in.flag();
  read_list(in, column.identity.other_names, read_string);
  read_list(in, column.identity.shared_names, read_string);
  column.number = in.int32();
  return column;
}

std::shared_ptr<const Type> ShapeDecoder::decode_type(std::string_view bytes, int depth) {
  const auto require_shallow = [&] {
    if (depth > kDeepestType) throw_malformed("a type nests too deeply");
  };
  require_shallow();
  auto found = types_.get(bytes, [&] {
    ByteReader in{bytes};
    auto type = std::make_shared<Type>();
    type->kind = in.choice(TypeKind::Array);
    type->name = in.text();
    if (const std::string_view element = in.text(); !element.empty()) {
      type->element = decode_type(element, depth + 1);
    } else if (type->kind == TypeKind::Array) {
      throw_malformed("an array has no element type");
    }
    type->delimiter = in.raw(1).front();
    type->standard_name = in.text();
    if (in.flag()) read_list(in, type->labels.emplace(), read_string);
    type->is_domain = in.flag();
    type->domain_modifier = in.int32();
    type->source_name = in.text();
    in.require_end();
    return type;
  });
  // A type that was already known brings its own depth.
  for (const Type* inner = found->element.get(); inner != nullptr; inner = inner->element.get()) {
    ++depth;
  }
  require_shallow();
  return found;
}

}  // namespace tidemark::journal
