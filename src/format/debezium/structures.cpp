#include <bit>

#include "core/numbers.h"
#include "format/bytea.h"
#include "format/debezium/java_order.h"
#include "format/debezium/mapping.h"
#include "format/json_text.h"

// The types that map to something with parts: hstore, points, PostGIS and pgvector.
namespace tidemark::debezium {
namespace {

using namespace connect;

using Pairs = std::vector<std::pair<std::string, std::optional<std::string>>>;

void skip_expected(std::string_view& text, std::string_view expected) {
  if (!text.starts_with(expected)) throw MalformedValue{"in its usual form"};
  text.remove_prefix(expected.size());
}

std::string take_hstore_string(std::string_view& text) {
  skip_expected(text, "\"");
  std::string taken;
  for (; !text.empty() && text.front() != '"'; text.remove_prefix(1)) {
    if (text.size() > 1 && text.front() == '\\') text.remove_prefix(1);
    taken += text.front();
  }
  skip_expected(text, "\"");
  return taken;
}

Pairs read_hstore(std::string_view text) {
  Pairs pairs;
  while (!text.empty()) {
    if (!pairs.empty()) skip_expected(text, ", ");
    pairs.emplace_back(take_hstore_string(text), std::nullopt);
    skip_expected(text, "=>");
    if (text.starts_with('"')) {
      pairs.back().second = take_hstore_string(text);
    } else {
      skip_expected(text, "NULL");
    }
  }
  sort_as_java_hash_map(pairs);
  return pairs;
}

void write_pairs(Writer& out, const Schema& schema, const Pairs& pairs) {
  if (schema.kind == Kind::String) {
    Buffer& json = out.fresh_scratch();
    json.append('{');
    for (const auto& [key, value] : pairs) {
      if (json.size() > 1) json.append(',');
      write_jackson_string(json, key, false);
      json.append(value ? ":" : ":null");
      if (value) write_jackson_string(json, *value, false);
    }
    json.append('}');
    out.string(json.view());
    return;
  }
  out.begin_items(schema, pairs.size());
  for (const auto& pair : pairs) {
    out.item(schema, &pair == &pairs.front());
    out.string(pair.first);
    out.between(schema);
    if (pair.second) {
      out.present(schema.parts[1]).string(*pair.second);
    } else {
      out.null(schema.parts[1]);
    }
    out.after_entry(schema);
  }
  out.end_items(schema);
}

Mapping map_hstore(const Options& options) {
  const Schema schema = options.hstores == Hstores::Json
                            ? named(Kind::String, "io.debezium.data.Json")
                            : map_of(plain(Kind::String), nullable(Kind::String));
  Mapping mapping = make_mapping(
      schema,
      [schema](Writer& out, std::string_view text) { write_pairs(out, schema, read_hstore(text)); },
      "");
  mapping.placeholder = [schema, text = options.placeholder](Writer& out) {
    write_pairs(out, schema, {{text, text}});
  };
  return mapping;
}

// What stands between the brackets, cut at the commas.
std::vector<std::string_view> bracketed_items(std::string_view text) {
  if (text.size() < 2) throw MalformedValue{"in brackets"};
  return split(text.substr(1, text.size() - 2), ',');
}

Schema documented(Schema schema, std::string doc) {
  schema.doc = std::move(doc);
  return schema;
}

Mapping map_point() {
  const Schema schema = documented(struct_of("io.debezium.data.geometry.Point", 1,
                                             {{"x", plain(Kind::Double)},
                                              {"y", plain(Kind::Double)},
                                              {"wkb", nullable(Kind::Bytes)},
                                              {"srid", nullable(Kind::Int32)}}),
                                   "Geometry (POINT)");
  return make_mapping(
      schema,
      [schema](Writer& out, std::string_view text) {
        const std::vector<std::string_view> coordinates = bracketed_items(text);
        if (coordinates.size() != 2) throw MalformedValue{"a point"};
        // Little-endian, of type Point.
        std::string wkb{"\1\1\0\0\0", 5};
        Fields fields{out, schema};
        for (const std::string_view coordinate : coordinates) {
          const auto value = read_float<double>(coordinate);
          fields.next().float64(value);
          for (unsigned i = 0; i < 8; ++i)
            wkb += static_cast<char>(std::bit_cast<std::uint64_t>(value) >> (8 * i));
        }
        fields.next().bytes(wkb);
        fields.null();
        fields.end();
      },
      "(0,0)");
}

std::uint32_t wkb_word(std::string_view wkb, std::size_t at) {
  if (wkb.size() < at + 4) throw MalformedValue{"a geometry"};
  std::uint32_t word = 0;
  for (std::size_t i = 0; i < 4; ++i) {
    word = word << 8U | static_cast<unsigned char>(wkb[wkb[0] == 0 ? at + i : at + 3 - i]);
  }
  return word;
}

Mapping map_geometry(const std::string& name) {
  constexpr std::uint32_t kHasSrid = 0x2000'0000;
  constexpr const char* kEmptyCollection = "010700000000000000";
  Schema schema =
      documented(struct_of("io.debezium.data.geometry." + name, 1,
                           {{"wkb", plain(Kind::Bytes)}, {"srid", nullable(Kind::Int32)}}),
                 name);
  schema.optional = name == "Geometry";
  return make_mapping(
      schema,
      [schema](Writer& out, std::string_view text) {
        std::string wkb;
        for_each_bytea_piece("\\x" + ascii_lower(text),
                             [&](std::string_view piece) { wkb += piece; });
        Fields fields{out, schema};
        fields.next().bytes(wkb);
        if ((wkb_word(wkb, 1) & kHasSrid) != 0) {
          fields.next().integer(static_cast<std::int32_t>(wkb_word(wkb, 5)));
        } else {
          fields.null();
        }
        fields.end();
      },
      kEmptyCollection);
}

Mapping map_vector(Kind kind) {
  Schema schema = array_of(plain(kind));
  schema.name =
      kind == Kind::Float ? "io.debezium.data.FloatVector" : "io.debezium.data.DoubleVector";
  schema.version = 1;
  return make_mapping(
      schema,
      [schema, kind](Writer& out, std::string_view text) {
        const std::vector<std::string_view> numbers = bracketed_items(text);
        out.begin_items(schema, numbers.size());
        for (const std::string_view& number : numbers) {
          out.item(schema, &number == &numbers.front());
          if (kind == Kind::Float) {
            out.float32(read_float<float>(number));
          } else {
            out.float64(read_float<double>(number));
          }
        }
        out.end_items(schema);
      },
      "[]");
}

std::int16_t sparse_index(std::string_view text) {
  if (!parse_integer<std::int32_t>(text)) throw MalformedValue{"a sparse vector"};
  if (const auto index = parse_integer<std::int16_t>(text)) return *index;
  throw CannotConvert{"a vector of more than 32,767 dimensions",
                      "exclude the column, or use format json"};
}

Mapping map_sparse_vector() {
  const Schema schema =
      documented(struct_of("io.debezium.data.SparseDoubleVector", 1,
                           {{"dimensions", plain(Kind::Int16)},
                            {"vector", map_of(plain(Kind::Int16), plain(Kind::Double))}}),
                 "Sparse double vector");
  return make_mapping(
      schema,
      [schema](Writer& out, std::string_view text) {
        const auto slash = text.find('/');
        std::vector<std::string_view> entries = bracketed_items(text.substr(0, slash));
        const std::uint32_t buckets =
            java_hash_buckets(entries.size(), static_cast<std::uint32_t>(entries.size()));
        sort_by_bucket(entries, [buckets](std::string_view entry) {
          return sparse_index(entry.substr(0, entry.find(':'))) % buckets;
        });
        Fields fields{out, schema};
        fields.next().integer(sparse_index(text.substr(slash + 1)));
        const Schema& map = fields.start();
        out.begin_items(map, entries.size());
        for (const std::string_view& entry : entries) {
          const auto colon = entry.find(':');
          out.item(map, &entry == &entries.front());
          out.integer(sparse_index(entry.substr(0, colon)));
          out.between(map);
          out.float64(read_float<double>(entry.substr(colon + 1)));
          out.after_entry(map);
        }
        out.end_items(map);
        fields.end();
      },
      "{}/0");
}

}  // namespace

std::optional<Mapping> map_structure(std::string_view type, std::int32_t /*modifier*/,
                                     const Options& options) {
  if (type == "hstore") return map_hstore(options);
  if (type == "point") return map_point();
  if (type == "geometry") return map_geometry("Geometry");
  if (type == "geography") return map_geometry("Geography");
  if (type == "vector") return map_vector(Kind::Double);
  if (type == "halfvec") return map_vector(Kind::Float);
  if (type == "sparsevec") return map_sparse_vector();
  return std::nullopt;
}

}  // namespace tidemark::debezium
