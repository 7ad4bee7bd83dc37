#pragma once

#include <string>

#include "core/event.h"

namespace tidemark {

// For errors: "the row of public.t with id = 7". Long values are cut short.
std::string describe_row(const Event& event);

}  // namespace tidemark
