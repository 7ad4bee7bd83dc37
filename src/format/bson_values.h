// Reads the values that a MongoDB source wraps, such as {"$numberLong":"7"}, in the one spelling
// that it gives them. An object that only looks like one, such as {"$oid":"x"}, stays an object.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tidemark {

struct BsonScalar {
  enum class Kind : std::uint8_t { Long, Decimal, Double, Date, ObjectId, Uuid };

  Kind kind;
  // A number's digits, NaN or an infinity; a date in ISO 8601; an id in hex.
  std::string text;
  // The length in bytes of the whole wrapper in the JSON.
  std::size_t size = 0;

  [[nodiscard]] bool is_number() const { return kind <= Kind::Double; }
  // For a date of the years 1 to 9999: as PostgreSQL prints a timestamptz.
  [[nodiscard]] std::optional<std::string> as_timestamptz() const;
};

// The wrapped value that `json` starts with, if any.
std::optional<BsonScalar> read_bson_scalar(std::string_view json);
// The text of a string or of a wrapped value. Anything else comes back as it is.
std::string plain_text(std::string_view item);
// With each wrapped value as a number, digit for digit, or else as a string.
std::string plain_json(std::string_view json);

}  // namespace tidemark
