#include "sources/mysql/binlog/table_map.h"

#include <algorithm>
#include <map>

#include "sources/mysql/values/field_types.h"

namespace tidemark::mysql {
namespace {

// What binlog_row_metadata = FULL adds.
enum class Metadata : std::uint8_t {
  Signedness = 1,
  DefaultCollation,
  Collations,
  Names,
  SetLabels,
  EnumLabels,
  GeometryKinds,
  Key,
  KeyWithPrefixes,
  LabelsDefaultCollation,
  LabelsCollations,
};

// CHAR, BINARY, ENUM and SET are all String. Two bits of the real type carry the length's highest.
void read_string_type(Bytes& details, LoggedColumn& column) {
  const auto first = static_cast<unsigned>(details.number(1));
  const auto second = static_cast<unsigned>(details.number(1));
  const auto real = static_cast<FieldType>(first | 0x30U);
  if (real == FieldType::Enum || real == FieldType::Set) {
    column.type.family = real == FieldType::Enum ? Family::Enum : Family::Set;
    column.width = second;
    return;
  }
  column.type = {Family::Char, second | (((first & 0x30U) ^ 0x30U) << 4U)};
  column.width = column.type.size > 255 ? 2 : 1;
}

// False for a type that cannot be read. Texts count their bytes until their character set is known.
bool read_type(FieldType type, Bytes& details, LoggedColumn& column) {
  using enum FieldType;
  const auto detail = [&](std::size_t size = 1) {
    return static_cast<unsigned>(details.number(size));
  };
  ColumnType& to = column.type;
  column.is_compressed = type == CompressedBlob || type == CompressedVarChar;
  switch (type) {
    case Tiny:
    case Short:
    case Int24:
    case Long:
    case LongLong: to = {Family::Integer, integer_bytes(type)}; break;
    case NewDecimal: to = {Family::Decimal, detail(), detail()}; break;
    case Float:
    case Double:
      detail();
      to = {type == Float ? Family::Float : Family::Double};
      break;
    case Bit:
      to = {Family::Bit, detail()};
      to.size += 8 * detail();
      break;
    case Year: to = {Family::Year}; break;
    case Date: to = {Family::Date}; break;
    case Time2: to = {Family::Time, 0, detail()}; break;
    case DateTime2: to = {Family::DateTime, 0, detail()}; break;
    case Timestamp2: to = {Family::Timestamp, 0, detail()}; break;
    case VarChar:
    case CompressedVarChar:
      to = {Family::VarChar, detail(2)};
      column.width = to.size > 255 ? 2 : 1;
      to.size -= column.is_compressed ? 1 : 0;
      break;
    case String: read_string_type(details, column); break;
    case Blob:
    case CompressedBlob: to = {Family::Text, column.width = detail()}; break;
    case Json:
      to = {Family::Json};
      column.width = detail();
      break;
    case Geometry:
      to = {Family::Geometry};
      column.width = detail();
      break;
    case Vector:
      to = {Family::Vector};
      column.width = detail();
      break;
    default: return false;
  }
  return column.width <= 8;
}

class MetadataReader {
 public:
  MetadataReader(Bytes in, TableMap& map, Charsets& charsets) : map_{map}, charsets_{charsets} {
    while (!in.empty()) {
      const auto kind = static_cast<Metadata>(in.number(1));
      fields_[kind] = in.packed_text();
    }
  }

  bool read(bool is_mariadb) {
    using enum Family;
    if (!fields_.contains(Metadata::Names)) return false;
    Bytes names = field(Metadata::Names);
    for (LoggedColumn& column : map_.columns) column.name = names.packed_text();
    read_signs(columns_of({Integer, Decimal, Float, Double, Year}));
    read_collations(columns_of({Char, VarChar, Text, Vector, is_mariadb ? Geometry : Text}),
                    Metadata::DefaultCollation, Metadata::Collations);
    read_collations(columns_of({Enum, Set}), Metadata::LabelsDefaultCollation,
                    Metadata::LabelsCollations);
    read_labels(columns_of({Enum}), field(Metadata::EnumLabels));
    read_labels(columns_of({Set}), field(Metadata::SetLabels));
    Bytes kinds = field(Metadata::GeometryKinds);
    for (LoggedColumn* const column : columns_of({Geometry}))
      column->type.size = kinds.packed() == 1 ? 1 : 0;
    read_key();
    return true;
  }

 private:
  using Columns = std::vector<LoggedColumn*>;

  Bytes field(Metadata kind) { return Bytes{fields_[kind]}; }

  Columns columns_of(std::initializer_list<Family> families) {
    Columns found;
    for (LoggedColumn& column : map_.columns) {
      if (std::ranges::count(families, column.type.family) > 0) found.push_back(&column);
    }
    return found;
  }

  // Unlike other bitmaps, this one begins with the highest bit.
  void read_signs(const Columns& numbers) {
    const std::string_view signs = field(Metadata::Signedness).take((numbers.size() + 7) / 8);
    for (std::size_t i = 0; i < numbers.size(); ++i)
      numbers[i]->type.is_unsigned =
          numbers[i]->type.family == Family::Integer && bit_at(signs, i ^ 7U);
  }

  // Either one for each column, or the commonest and then the exceptions.
  void read_collations(const Columns& columns, Metadata by_default, Metadata by_column) {
    std::vector<std::uint64_t> ids(columns.size());
    if (Bytes in = field(by_default); !in.empty()) {
      std::ranges::fill(ids, in.packed());
      while (!in.empty()) {
        const std::uint64_t place = in.packed();
        if (place >= ids.size()) throw UnreadableEvent{"a collation is of no column"};
        ids[place] = in.packed();
      }
    } else {
      std::ranges::generate(ids, [each = field(by_column)]() mutable { return each.packed(); });
    }
    for (std::size_t i = 0; i < ids.size(); ++i)
      set_charset(*columns[i], charsets_.collation(static_cast<unsigned>(ids[i])));
  }

  void set_charset(LoggedColumn& column, const Charsets::Collation& collation) {
    static const std::map<Family, Family> as_binary{{Family::Char, Family::Binary},
                                                    {Family::VarChar, Family::VarBinary},
                                                    {Family::Text, Family::Blob}};
    ColumnType& type = column.type;
    if (type.family == Family::Geometry || type.family == Family::Vector) return;
    if (collation.charset == "binary" && as_binary.contains(type.family)) {
      type.family = as_binary.at(type.family);
      return;
    }
    if (type.family == Family::Char || type.family == Family::VarChar)
      type.size /= std::max(collation.width, 1U);
    type.charset = collation.charset;
    column.charset = &charsets_.named(collation.charset);
  }

  static void read_labels(const Columns& columns, Bytes in) {
    for (LoggedColumn* const column : columns) {
      for (std::uint64_t left = in.packed(); left > 0; --left)
        column->type.labels.push_back(column->charset->converted(in.packed_text()));
    }
  }

  void read_key() {
    const bool has_prefixes = fields_.contains(Metadata::KeyWithPrefixes);
    for (Bytes in = field(has_prefixes ? Metadata::KeyWithPrefixes : Metadata::Key); !in.empty();) {
      if (map_.key.emplace_back(in.packed()) >= map_.columns.size())
        throw UnreadableEvent{"a key is of no column"};
      if (has_prefixes) in.packed();
    }
  }

  TableMap& map_;
  Charsets& charsets_;
  std::map<Metadata, std::string_view> fields_;
};

}  // namespace

TableMap TableMap::read(const BinlogEvent& event, Charsets& charsets, bool is_mariadb) {
  Bytes in{event.body};
  // Its id and flags.
  in.take(8);
  TableMap map;
  for (std::string* const part : {&map.name.schema, &map.name.table}) {
    *part = in.packed_text();
    in.take(1);
  }
  const std::string_view types = in.packed_text();
  Bytes details{in.packed_text()};
  const std::string_view nulls = in.take((types.size() + 7) / 8);
  for (std::size_t i = 0; i < types.size(); ++i) {
    LoggedColumn& column = map.columns.emplace_back(LoggedColumn{.nullable = bit_at(nulls, i)});
    if (!read_type(static_cast<FieldType>(types[i]), details, column)) return {map.name};
  }
  return MetadataReader{in, map, charsets}.read(is_mariadb) ? map : TableMap{map.name};
}

}  // namespace tidemark::mysql
