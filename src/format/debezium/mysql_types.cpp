// The types that Debezium's MySQL connector maps in ways of its own.

#include <algorithm>
#include <bit>

#include "core/numbers.h"
#include "core/text.h"
#include "format/bytea.h"
#include "format/debezium/mapping.h"
#include "format/temporal.h"

namespace tidemark::debezium {
namespace {

using namespace connect;

Mapping map_unsigned_bigint(const Options& options) {
  constexpr std::int32_t kTwentyDigits = (20 << 16) + 4;
  if (options.has_precise_unsigned) return map_number("numeric", kTwentyDigits, {}).value();
  return make_mapping(
      plain(Kind::Int64),
      [](Writer& out, std::string_view text) {
        const auto number = parse_integer<std::int64_t>(text);
        if (!number)
          throw CannotConvert{"beyond a signed 64-bit number",
                              R"(set unsigned_bigints = "precise" under the sink's [debezium])"};
        out.integer(*number);
      },
      "0");
}

Mapping map_duration() {
  return make_mapping(
      named(Kind::Int64, "io.debezium.time.MicroTime"),
      [](Writer& out, std::string_view text) {
        constexpr std::int64_t kMicrosecondsInHour = 3'600'000'000;
        const std::size_t start = text.starts_with('-') ? 1 : 0;
        const std::size_t colon = text.find(':');
        const auto hours = parse_integer<std::int16_t>(text.substr(start, colon - start));
        if (!hours || colon == std::string_view::npos) throw MalformedValue{"a time"};
        const std::int64_t size =
            (*hours * kMicrosecondsInHour) + read_time("00" + std::string{text.substr(colon)});
        out.integer(start == 0 ? size : -size);
      },
      "00:00:00");
}

// Debezium gives null for a day that the calendar lacks, or 1970 if the column is NOT NULL.
Mapping map_day(const Column& column, const Options& options) {
  Mapping mapping = map_time(column.type->standard_name, column.type_modifier, options).value();
  const bool gives_zero = options.unconvertible == Unconvertible::Null && !column.nullable;
  mapping.write = [write = mapping.write, zero = mapping.zero, gives_zero](Writer& out,
                                                                           std::string_view text) {
    if (is_real_day(text)) {
      write(out, text);
    } else if (gives_zero) {
      zero(out);
    } else {
      throw CannotConvert{"a day that the calendar lacks",
                          R"(set unconvertible = "null" under the sink's [debezium])"};
    }
  };
  return mapping;
}

Mapping map_whole_bytes_of_bits(std::int32_t length) {
  const Mapping mapping = map_number("bit", length, {}).value();
  return make_mapping(
      mapping.schema,
      [length](Writer& out, std::string_view text) {
        std::uint64_t bits = parse_integer<std::uint64_t>(text, 2).value_or(0);
        std::string bytes;
        for (; std::ssize(bytes) < (length + 7) / 8; bits >>= 8U) bytes += static_cast<char>(bits);
        out.bytes(bytes);
      },
      "0");
}

template <typename Number>
Number little_endian_at(std::string_view bytes, std::size_t at) {
  std::array<char, sizeof(Number)> raw{};
  if (bytes.size() < at + raw.size()) throw MalformedValue{"a geometry"};
  std::ranges::copy(bytes.substr(at, raw.size()), raw.begin());
  if constexpr (std::endian::native == std::endian::big) std::ranges::reverse(raw);
  return std::bit_cast<Number>(raw);
}

// MySQL stores a geometry as its SRID followed by its WKB.
Mapping map_spatial(bool is_point, const Options& options) {
  Schema schema = map_structure(is_point ? "point" : "geometry", -1, options).value().schema;
  schema.optional = false;
  return make_mapping(
      schema,
      [schema, is_point](Writer& out, std::string_view text) {
        std::string bytes;
        for_each_bytea_piece(text, [&](std::string_view piece) { bytes += piece; });
        const auto srid = little_endian_at<std::int32_t>(bytes, 0);
        Fields fields{out, schema};
        if (is_point) {
          for (const std::size_t at : {9, 17})
            fields.next().float64(little_endian_at<double>(bytes, at));
        }
        fields.next().bytes(std::string_view{bytes}.substr(4));
        srid == 0 ? fields.null() : fields.next().integer(srid);
        fields.end();
      },
      "\\x000000000101000000" + std::string(32, '0'));
}

Mapping renamed(Mapping mapping, std::string name) {
  Schema schema = named(mapping.schema.kind, std::move(name));
  schema.parameters = mapping.schema.parameters;
  mapping.schema = std::move(schema);
  return mapping;
}

}  // namespace

std::optional<Mapping> map_mysql_type(const Column& column, const Options& options) {
  const std::string& name = column.type->source_name;
  if (name == "bigint unsigned") return map_unsigned_bigint(options);
  if (name == "time") return map_duration();
  if (has_day(column.type->kind)) return map_day(column, options);
  if (name == "year")
    return renamed(map_number("int4", -1, options).value(), "io.debezium.time.Year");
  if (name == "bit" && column.type_modifier > 1)
    return map_whole_bytes_of_bits(column.type_modifier);
  if (name == "point" || name == "geometry") return map_spatial(name == "point", options);
  if (name != "set") return std::nullopt;
  const Column labelled{.type = std::make_shared<Type>(Type{.labels = column.type->labels}),
                        .nullable = false};
  return renamed(map_column_or_text(labelled, options), "io.debezium.data.EnumSet");
}

}  // namespace tidemark::debezium
