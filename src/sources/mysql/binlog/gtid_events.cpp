#include "sources/mysql/binlog/gtid_events.h"

#include <bit>

#include "core/text.h"

namespace tidemark::mysql {
namespace {

void set_series(Gtid& gtid, std::string_view uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  gtid.series.clear();
  for (std::size_t i = 0; i < uuid.size(); ++i) {
    if (i >= 4 && i <= 10 && i % 2 == 0) gtid.series += '-';
    gtid.series += kDigits[static_cast<unsigned char>(uuid[i]) >> 4U];
    gtid.series += kDigits[static_cast<unsigned char>(uuid[i]) & 15U];
  }
}

Timestamp at_microsecond(std::uint64_t count) {
  return Timestamp{std::chrono::microseconds{count & ((std::uint64_t{1} << 55U) - 1)}};
}

GroupStart read_plain(Bytes in, Gtid& gtid) {
  in.take(1);
  set_series(gtid, in.take(16));
  gtid.number = in.number(8);
  // The logical clock, which is for parallel replicas.
  in.take(17);
  // The top bit of this server's commit time says that the first server's follows.
  const std::uint64_t here = in.number(7);
  return {at_microsecond(here >> 55U != 0 ? in.number(7) : here)};
}

// The ones at the low end of the first byte count the bytes that follow.
std::uint64_t take_varint(Bytes& in) {
  const auto more =
      static_cast<unsigned>(std::countr_one(static_cast<std::uint8_t>(Bytes{in}.number(1))));
  if (more < 8) return in.number(more + 1) >> (more + 1);
  in.take(1);
  return in.number(8);
}

// A version, a size and a count, and then fields in order, each after its number.
GroupStart read_tagged(Bytes in, Gtid& gtid) {
  enum class Member : std::uint8_t {
    Flags,
    Uuid,
    Number,
    Tag,
    LastCommitted,
    Sequence,
    CommitTime,
    FirstCommitTime
  };
  for (int i = 0; i < 3; ++i) take_varint(in);
  GroupStart start;
  gtid.series.clear();
  while (!in.empty()) {
    const std::uint64_t number = take_varint(in);
    if (number > static_cast<std::uint64_t>(Member::FirstCommitTime)) break;
    const auto member = static_cast<Member>(number);
    if (member == Member::Uuid) {
      std::string uuid;
      while (uuid.size() < 16) uuid += static_cast<char>(take_varint(in));
      set_series(gtid, uuid);
      continue;
    }
    const std::uint64_t value = take_varint(in);
    // It is signed, by its lowest bit.
    if (member == Member::Number) gtid.number = value >> 1U;
    if (member == Member::Tag && value > 0) (gtid.series += ':') += in.take(value);
    if (member >= Member::CommitTime) start.time = at_microsecond(value);
  }
  if (!Gtid::parse(gtid.text())) throw UnreadableEvent{"a tagged GTID is malformed"};
  return start;
}

GroupStart read_mariadbs(const BinlogEvent& event, Gtid& gtid) {
  constexpr std::uint64_t kStandalone = 1;
  constexpr std::uint64_t kHasCommitId = 2;
  constexpr std::uint64_t kHasXaId = 64 + 128;
  constexpr std::uint64_t kAlterStartsOrFails = 2 + 8;
  Bytes in{event.body};
  gtid.number = in.number(8);
  gtid.series = std::to_string(in.number(4));
  gtid.server = event.server;
  const std::uint64_t flags = in.number(1);
  in.take((flags & kHasCommitId) != 0 ? 8 : 0);
  const bool has_more_flags = (flags & kHasXaId) == 0 && !in.empty();
  return {Timestamp{std::chrono::seconds{event.seconds}}, (flags & kStandalone) == 0,
          has_more_flags && (in.number(1) & kAlterStartsOrFails) != 0};
}

}  // namespace

GroupStart read_gtid_event(const BinlogEvent& event, Gtid& gtid) {
  if (event.type == EventType::MariaDbGtid) return read_mariadbs(event, gtid);
  return (event.type == EventType::Gtid ? read_plain : read_tagged)(Bytes{event.body}, gtid);
}

}  // namespace tidemark::mysql
