#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "core/position.h"
#include "os/file.h"

// Small versioned JSON files, read strictly. Include only from source files: the library is slow
// to compile.
namespace tidemark::stored {

using Json = nlohmann::ordered_json;

// The library would turn -1 or 1.5 into some other number without complaint.
template <typename T>
T whole_number(const Json& value) {
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > std::numeric_limits<T>::max()) {
    throw std::invalid_argument{"a number is out of range"};
  }
  return value.get<T>();
}

// Reads an Lsn or a Position from its text. Nothing for JSON null.
template <typename T>
std::optional<T> parsed(const Json& value) {
  if (value.is_null()) return std::nullopt;
  auto result = T::parse(value.get<std::string>());
  if (!result) throw std::invalid_argument{"a position is malformed"};
  return result;
}

template <typename T>
Json spelled(const std::optional<T>& value) {
  return value ? Json(value->text()) : Json(nullptr);
}

inline const Json::array_t& elements(const Json& list) {
  return list.get_ref<const Json::array_t&>();
}

// Returns JSON null if the field is missing.
inline const Json& optional_field(const Json& object, const char* name) {
  static const Json nothing;
  return object.contains(name) ? object.at(name) : nothing;
}

inline Json name_json(const TableName& name) {
  return {{"schema", name.schema}, {"table", name.table}};
}

inline TableName name_in(const Json& entry) {
  return {entry.at("schema").get<std::string>(), entry.at("table").get<std::string>()};
}

// For an enum that is stored by number.
template <typename Enum>
Enum choice_in(const Json& value, Enum last) {
  const auto number = whole_number<unsigned>(value);
  if (number > static_cast<unsigned>(last)) throw std::invalid_argument{"a choice is out of range"};
  return static_cast<Enum>(number);
}

inline Epoch epoch_from(const Json& value) {
  return {whole_number<std::uint64_t>(value.at("number")), value.at("id").get<std::string>()};
}

inline Json epoch_json(const Epoch& epoch) { return {{"number", epoch.number}, {"id", epoch.id}}; }

// Throws std::invalid_argument for text that is nested too deeply to work on.
Json parse_shallow(std::string_view text);

// `place` says where the text was stored, and `fix` what to do if it cannot be understood. `decode`
// gets any format version up to `format`.
template <typename Decode>
auto parse(std::string_view text, const std::string& place, unsigned format, std::string_view fix,
           Decode decode) {
  const auto damaged = [&](const std::exception& error) {
    return StopError{fmt::format("{} is damaged: {}", place, error.what()), fix};
  };
  try {
    const Json document = parse_shallow(text);
    if (const auto found = whole_number<unsigned>(document.at("format"));
        found == 0 || found > format) {
      throw StopError{fmt::format("{} has format version {}, and this release reads version {}",
                                  place, found, format),
                      "run the release that wrote it, or a later one"};
    }
    return decode(document);
  } catch (const Json::exception& error) {
    throw damaged(error);
  } catch (const std::invalid_argument& error) {
    throw damaged(error);
  }
}

// Nothing only if the file does not exist.
template <typename Decode>
auto read(const std::filesystem::path& path, unsigned format, std::string_view fix, Decode decode)
    -> std::optional<decltype(decode(Json{}))> {
  const auto content = read_file(path);
  if (!content) return std::nullopt;
  return parse(*content, path.string(), format, fix, decode);
}

inline std::string text_of(unsigned format, const Json& fields) {
  Json document{{"format", format}};
  document.update(fields);
  return document.dump(1) + '\n';
}

inline void write(const std::filesystem::path& path, unsigned format, const Json& fields) {
  replace_file(path, text_of(format, fields));
}

}  // namespace tidemark::stored
