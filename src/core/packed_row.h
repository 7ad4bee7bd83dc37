#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "core/event.h"
#include "core/numbers.h"

namespace tidemark {

// Packs values into one string, which can be compared or spilled to disk. A NUL ends each value,
// and the rare text that holds a NUL has its size first. Any value but text is unpacked as null.
inline void pack(Value value, std::string& out) {
  if (value.has_text() && value.text().find('\0') != std::string_view::npos)
    (out += '#') += std::to_string(value.text().size());
  if (value.has_text()) (out += '=') += value.text();
  out += '\0';
}

inline std::string pack(Row row) {
  std::string packed;
  for (const Value value : row) pack(value, packed);
  return packed;
}

inline std::string pack(Row row, std::span<const std::size_t> columns) {
  std::string packed;
  for (const std::size_t column : columns) pack(row[column], packed);
  return packed;
}

// The values point into `packed`.
inline std::vector<Value> unpack(std::string_view packed) {
  std::vector<Value> row;
  for (auto end = packed.find('\0'); end != std::string_view::npos; end = packed.find('\0')) {
    const std::size_t start = packed.starts_with('#') ? packed.find('=') + 1 : 1;
    if (start > 1)
      end = std::min(start + parse_integer<std::uint32_t>(packed.substr(1, start - 2)).value_or(0),
                     packed.size() - 1);
    row.push_back(end < start ? Value{} : Value{packed.substr(start, end - start)});
    packed.remove_prefix(end + 1);
  }
  return row;
}

// Transposes packed keys into one PostgreSQL array literal for each key column.
inline std::vector<std::string> as_arrays(std::span<const std::string> keys) {
  std::vector<std::string> arrays;
  for (const std::string& key : keys) {
    const std::vector<Value> values = unpack(key);
    arrays.resize(values.size(), "{");
    for (std::size_t i = 0; i < values.size(); ++i) {
      arrays[i] += '"';
      for (const char c : values[i].text()) {
        if (c == '"' || c == '\\') arrays[i] += '\\';
        arrays[i] += c;
      }
      arrays[i] += "\",";
    }
  }
  for (std::string& array : arrays) array.back() = '}';
  return arrays;
}

}  // namespace tidemark
