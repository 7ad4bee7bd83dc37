// Where a MongoDB connector has got to.

#include "cli/import/connect_offsets.h"
#include "cli/import/import.h"
#include "core/digest.h"
#include "core/error.h"
#include "core/lsn.h"
#include "core/numbers.h"
#include "os/stored_json.h"

namespace tidemark::importing {
namespace {

// A token's hex begins with a tag and its cluster time. Debezium 2 stored that hex, and Debezium 3
// stores base64 of the BSON document around it.
std::optional<std::uint64_t> time_of_token(const std::string& token) {
  constexpr std::string_view kTag = "82";
  constexpr std::size_t kBsonHead = 15;
  constexpr std::size_t kDigits = 16;
  const std::string hex =
      token.starts_with(kTag) && token.find_first_not_of("0123456789ABCDEF") == std::string::npos
          ? token
          : decode_base64(token).value_or("").erase(0, kBsonHead);
  if (!hex.starts_with(kTag) || hex.size() < kTag.size() + kDigits) return std::nullopt;
  return parse_integer<std::uint64_t>(hex.substr(kTag.size(), kDigits), 16);
}

// An idle connector stores a token, and no time of its own.
std::optional<std::uint64_t> time_of_offset(const stored::Json& offset) {
  if (offset.contains("resume_token") && offset["resume_token"].is_string())
    return time_of_token(offset["resume_token"]);
  for (const char* const part : {"sec", "ord"}) {
    if (!offset.contains(part) || !offset[part].is_number_unsigned()) return std::nullopt;
  }
  return offset["sec"].get<std::uint64_t>() << 32U | offset["ord"].get<std::uint32_t>();
}

}  // namespace

// All of a transaction has one time, and the connector may have sent only a part. So that time is
// sent again.
std::string time_before_offsets(const std::string& text) {
  stored::Json offset = offset_in_answer(text);
  if (offset.contains("initsync") && offset["initsync"] != false)
    throw UsageError{"the connector was stopped during its snapshot",
                     "let it finish first, or leave out --offsets to load the collections again"};
  const std::uint64_t time = time_of_offset(offset).value_or(0);
  if (time == 0)
    throw UsageError{"the offsets have no one resume token or cluster time",
                     "give what GET /connectors/NAME/offsets answers, for a replica set"};
  return Lsn{time - 1}.text();
}

}  // namespace tidemark::importing
