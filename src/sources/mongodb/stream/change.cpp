#include "sources/mongodb/stream/change.h"

#include "core/error.h"
#include "core/numbers.h"

namespace tidemark::mongodb {
namespace {

using Kind = Change::Kind;

Kind kind_named(std::string_view name) {
  if (name == "insert") return Kind::Insert;
  if (name == "update" || name == "replace") return Kind::Update;
  if (name == "delete") return Kind::Delete;
  if (name == "create") return Kind::Create;
  if (name == "modify") return Kind::Modify;
  if (name == "drop") return Kind::Drop;
  return name == "rename" ? Kind::Rename : Kind::Other;
}

[[noreturn]] void throw_unknown_token() {
  throw StopError{"the source's resume tokens are of a form that this release does not know",
                  "use a later release of Tidemark"};
}

std::uint64_t take_bytes(std::string_view& hex, std::size_t bytes) {
  const auto number = parse_integer<std::uint64_t>(hex.substr(0, 2 * bytes), 16);
  if (!number || hex.size() < 2 * bytes) throw_unknown_token();
  hex.remove_prefix(2 * bytes);
  return *number;
}

// In the server's KeyString encoding a tag gives the size, and the lowest bit marks a fraction.
std::uint64_t take_key_number(std::string_view& hex) {
  constexpr std::uint64_t kZero = 0x29;
  constexpr std::uint64_t kOneByte = 0x2B;
  const std::uint64_t tag = take_bytes(hex, 1);
  if (tag == kZero) return 0;
  if (tag < kOneByte || tag >= kOneByte + 8) throw_unknown_token();
  return take_bytes(hex, tag - kOneByte + 1) >> 1U;
}

}  // namespace

// The hex of a timestamp, the token's version, its type, and the index within the transaction.
TokenHead TokenHead::of(Document token) {
  constexpr std::uint64_t kTimestampTag = 0x82;
  std::string_view hex = token["_data"].text();
  if (take_bytes(hex, 1) != kTimestampTag) throw_unknown_token();
  const ClusterTime time{take_bytes(hex, 8)};
  if (const std::uint64_t version = take_key_number(hex); version != 1 && version != 2)
    throw_unknown_token();
  take_key_number(hex);
  return {time, take_key_number(hex)};
}

bool Change::take(Document event) {
  bool is_whole = true;
  event.for_each([&](const Element& member) {
    const std::string_view name = member.name();
    if (name == "_id") {
      const TokenHead head = TokenHead::of(member.document());
      time = head.time;
      ordinal = head.ordinal;
    } else if (name == "operationType") {
      kind = kind_named(member.text());
    } else if (name == "wallTime") {
      wall_time = Timestamp{std::chrono::milliseconds{member.milliseconds()}};
    } else if (name == "ns") {
      database = member["db"].text();
      collection = member["coll"].text();
    } else if (name == "collectionUUID") {
      uuid = member.text();
    } else if (name == "documentKey") {
      key = member.document();
    } else if (name == "fullDocument") {
      after = member.document();
    } else if (name == "fullDocumentBeforeChange") {
      before = member.document();
    } else if (name == "updateDescription") {
      update_description = member.document();
    } else if (name == "to") {
      to = member.document();
    } else if (name == "lsid") {
      session = member.document();
    } else if (name == "txnNumber") {
      number_in_session = member.integer();
    } else if (name == "splitEvent") {
      is_whole = member["fragment"].integer() == member["of"].integer();
    }
  });
  return is_whole;
}

}  // namespace tidemark::mongodb
