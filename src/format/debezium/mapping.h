#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "core/error.h"
#include "core/event.h"
#include "core/schema.h"
#include "format/connect/writer.h"
#include "format/debezium/options.h"

namespace tidemark::debezium {

// The mapped type has no room for this value. The cause says what the value is, and never repeats
// it.
class CannotConvert : public StopError {
 public:
  using StopError::StopError;

  [[nodiscard]] RowRefused in(const Event& event, const Column& column) const;
};

// What Debezium makes of one PostgreSQL type.
struct Mapping {
  using Write = std::function<void(connect::Writer&, std::string_view text)>;

  connect::Schema schema;
  // Throws MalformedValue and CannotConvert.
  Write write;
  // Stands in a required field of an old row that the server did not send.
  connect::Constant zero;
  // Stands for an unchanged TOAST value. Empty if the type has no room for one.
  connect::Constant placeholder;
};

// Includes the column's nullability and default. Nothing if the column is to be left out.
std::optional<Mapping> map_column(const Column& column, const Options& options);
Mapping map_column_or_text(const Column& column, const Options& options);

// The mapping's `zero` is what `write` makes of `zero_text`.
Mapping make_mapping(connect::Schema schema, const Mapping::Write& write, std::string zero_text);

// Each of these knows some types by pg_type.typname, and gives nothing for the others.
using TypeFamily = std::optional<Mapping>(std::string_view type, std::int32_t modifier,
                                          const Options& options);
TypeFamily map_number;
TypeFamily map_time;
TypeFamily map_structure;

// For one of MySQL's types that is not mapped as its counterpart in PostgreSQL is.
std::optional<Mapping> map_mysql_type(const Column& column, const Options& options);

// A mapping whose `write` takes raw bytes, and not bytea's hex text.
Mapping map_raw_bytes(const Options& options);

// Throws MalformedValue.
template <typename Number>
Number read_float(std::string_view text);

}  // namespace tidemark::debezium
