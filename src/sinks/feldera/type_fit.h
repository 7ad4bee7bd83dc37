#pragma once

#include <cstdint>

#include "core/schema.h"
#include "sinks/feldera/program.h"

// Which Feldera types hold which PostgreSQL columns. Feldera cuts digits without a word.
namespace tidemark::feldera {

// The type that holds every value of the column, or as many as any type does.
SqlType natural_type(const Column& column, bool in_key);

enum class Fit : std::uint8_t { Always, DependsOnValue, LosesDigits, Never };

Fit fit(const Column& column, const SqlType& target);

}  // namespace tidemark::feldera
