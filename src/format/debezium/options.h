#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/names.h"
#include "core/text_template.h"
#include "core/time.h"

// The formats `debezium` and `row`. Their bytes are those of Debezium 3.6, as
// docs/reference/debezium.md says.
namespace tidemark::debezium {

enum class Decimals : std::uint8_t { Precise, Double, String };
enum class Times : std::uint8_t {
  Adaptive,
  AdaptiveTimeMicroseconds,
  Microseconds,
  Nanoseconds,
  Connect,
  IsoString,
};
enum class Binaries : std::uint8_t { Bytes, Base64, Base64UrlSafe, Hex };
enum class Intervals : std::uint8_t { Numeric, String };
enum class Hstores : std::uint8_t { Json, Map };
enum class UnknownTypes : std::uint8_t { Text, Bytes, Drop };
enum class Unconvertible : std::uint8_t { Stop, Null };
enum class Names : std::uint8_t { None, Avro, AvroUnicode };
enum class Deletes : std::uint8_t { Tombstone, Rewrite, Drop, EncodedNull };
enum class HeaderEncoding : std::uint8_t { Text, Json, JsonWithSchema };

// A member of the envelope or of its source block, copied into a `row` or its headers.
struct AddedField {
  std::string name;
  bool from_source = false;
  std::string member;
};

// One [[sinks.NAME.debezium.edit]], which does to keys or values what one of Connect's transforms
// does.
struct Edit {
  enum class Action : std::uint8_t { Rename, Insert, Extract, KeyFrom };
  // Only text has a value.
  enum class Inserted : std::uint8_t { Text, RequiredText, Int32, Timestamp };

  Action action = Action::Rename;
  bool is_of_key = false;
  // Empty means all.
  std::vector<TablePattern> tables;
  // The one to insert or extract, or those that become the key.
  std::vector<std::string> fields;
  std::map<std::string, std::string> new_names;
  Inserted inserted = Inserted::Text;
  TextTemplate value;
};

// [sinks.NAME.debezium]
struct Options {
  Decimals decimals = Decimals::Precise;
  Times times = Times::Adaptive;
  Binaries binaries = Binaries::Bytes;
  Intervals intervals = Intervals::Numeric;
  Hstores hstores = Hstores::Json;
  int money_digits = 2;
  // MySQL's BIGINT UNSIGNED is a decimal, and not an int64.
  bool has_precise_unsigned = false;
  UnknownTypes unknown_types = UnknownTypes::Text;
  Unconvertible unconvertible = Unconvertible::Stop;
  bool null_as_default = false;
  std::string placeholder = "__debezium_unavailable_value";
  Names schema_names = Names::None;
  Names field_names = Names::None;
  bool context_headers = true;
  HeaderEncoding header_encoding = HeaderEncoding::Text;
  std::optional<Duration> heartbeat;

  Deletes deletes = Deletes::Tombstone;
  bool allow_keyless = false;
  std::vector<AddedField> add_fields;
  std::vector<AddedField> add_headers;
  std::vector<Edit> edits;

  bool encode_outbox_key = false;
  bool encode_outbox_payload = false;
  bool empty_outbox_payload_deletes = false;
};

}  // namespace tidemark::debezium
