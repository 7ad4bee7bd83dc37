#pragma once

#include <cstddef>

// The columns of an Op::Outbox event. Its table is made for the purpose: it has the outbox table's
// name, and each column has the type of the one that it was taken from.
namespace tidemark::outbox_column {

// The topic as the template gave it, so it may hold any text.
inline constexpr std::size_t kTopic = 0;
inline constexpr std::size_t kKey = 1;
inline constexpr std::size_t kPayload = 2;
// The event's time. Null unless `time` is set under [outbox].
inline constexpr std::size_t kTime = 3;
// From here on each column is a header, and has its name.
inline constexpr std::size_t kFirstHeader = 4;

}  // namespace tidemark::outbox_column
