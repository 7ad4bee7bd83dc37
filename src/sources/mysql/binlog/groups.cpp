#include "sources/mysql/binlog/groups.h"

#include <fmt/core.h>
#include <zstd.h>

#include <algorithm>
#include <array>

#include "core/text.h"
#include "sources/mysql/binlog/gtid_events.h"
#include "sources/mysql/binlog/query_event.h"

namespace tidemark::mysql {
namespace {

using Outcome = Group::Outcome;

// What follows a statement's first words. The server writes these statements itself.
std::optional<std::string_view> after(std::string_view text, std::string_view words) {
  return text.starts_with(words) ? std::optional{text.substr(words.size())} : std::nullopt;
}

// How a savepoint's name is quoted depends on the session's sql_mode.
std::string savepoint_name(std::string_view spelled) {
  const std::vector<Token> tokens = tokens_of(spelled, {.has_ansi_quotes = true});
  return tokens.empty() ? "" : ascii_lower(tokens.front().text);
}

}  // namespace

Group* GroupGatherer::take(std::string_view bytes) {
  return take_event(BinlogEvent{bytes}) ? &group_ : nullptr;
}

bool GroupGatherer::take_event(const BinlogEvent& event) {
  using enum EventType;
  switch (event.type) {
    case Gtid:
    case TaggedGtid:
    case MariaDbGtid: begin(event); return false;
    case AnonymousGtid:
      throw GapError{
          "the binlog has a transaction without a GTID, from while gtid_mode was not ON"};
    case Query:
    case CompressedQuery:
    case ExecuteLoad: return take_query(event);
    case TableMap: take_table_map(event); return false;
    case WriteRows1:
    case UpdateRows1:
    case DeleteRows1:
    case WriteRows:
    case UpdateRows:
    case DeleteRows:
    case PartialUpdateRows:
    case CompressedWriteRows:
    case CompressedUpdateRows:
    case CompressedDeleteRows:
      require_open();
      if (std::ranges::count(wanted_tables_, Bytes{event.body}.number(6)) > 0)
        group_.rows.add(event.bytes, setup_.spill);
      return false;
    case Commit: return end(Outcome::Committed);
    // Its first byte is set for a commit in one phase.
    case XaPrepare:
      return end(Bytes{event.body}.number(1) != 0 ? Outcome::Committed : Outcome::Prepared);
    case Payload: return take_payload(event);
    case Rotate: file_ = rotated_to(event); return false;
    case Incident:
      if (LogPlace{file_, event.position()} < setup_.began_at) return false;
      throw GapError{
          "the source has logged an incident: it made changes that are not in its binlog"};
    case Stop:
    case IntegerVariable:
    case AppendBlock:
    case DeleteFile:
    case RandomSeed:
    case UserVariable:
    case FormatDescription:
    case BeginLoad:
    case Heartbeat:
    case Ignorable:
    case RowsQuery:
    case PreviousGtids:
    case TransactionContext:
    case ViewChange:
    case Heartbeat2:
    case Annotation:
    case Checkpoint:
    case GtidList:
    case StartEncryption: return false;
  }
  throw UnreadableEvent{fmt::format("it has an event of the unknown type {} in {} at {}",
                                    static_cast<int>(event.type), as_utf8(file_),
                                    event.position())};
}

// A group that is still open was cut off by a crash, and never committed.
void GroupGatherer::begin(const BinlogEvent& event) {
  const GroupStart start = read_gtid_event(event, group_.gtid);
  group_.time = start.time;
  group_.server = event.server;
  group_.thread = 0;
  group_.file = file_;
  group_.position = event.position();
  group_.effects.clear();
  group_.rows.clear();
  is_open_ = true;
  is_transaction_ = start.is_transaction;
  has_no_effect_ = start.has_no_effect;
  wanted_tables_.clear();
  savepoints_.clear();
}

void GroupGatherer::require_open() const {
  if (!is_open_) throw UnreadableEvent{"an event belongs to no transaction"};
}

bool GroupGatherer::end(Outcome outcome) {
  require_open();
  is_open_ = false;
  group_.outcome = outcome;
  return true;
}

bool GroupGatherer::take_query(const BinlogEvent& event) {
  require_open();
  const QueryEvent query{event};
  group_.thread = query.thread;
  if (const auto has_ended = take_control_statement(query.text)) return *has_ended;
  if (!has_no_effect_)
    take_effects(
        effects_of(query.statement(setup_.charsets, setup_.is_mariadb, setup_.folds_table_names)));
  return !is_transaction_ && end(Outcome::Committed);
}

std::optional<bool> GroupGatherer::take_control_statement(std::string_view text) {
  if (text == "BEGIN" || text.starts_with("XA START ")) {
    is_transaction_ = true;
    return false;
  }
  if (text == "COMMIT" || text == "ROLLBACK")
    return end(text == "COMMIT" ? Outcome::Committed : Outcome::RolledBack);
  for (const auto& [words, outcome] : {std::pair{"XA END ", Outcome::Prepared},
                                       {"XA COMMIT ", Outcome::CommitsPrepared},
                                       {"XA ROLLBACK ", Outcome::RollsBackPrepared}}) {
    const auto id = after(text, words);
    if (!id) continue;
    group_.xa_id = *id;
    return outcome != Outcome::Prepared && end(outcome);
  }
  if (const auto name = after(text, "SAVEPOINT ")) {
    if (setup_.wants)
      savepoints_.set(savepoint_name(*name), group_.rows.mark(), setup_.spill.directory);
    return false;
  }
  const auto name = after(text, "ROLLBACK TO ");
  if (!name) return std::nullopt;
  group_.rows.roll_back_to(savepoints_.find(savepoint_name(*name)));
  return false;
}

// A transaction may have any number of statements, so like ones are kept as one.
void GroupGatherer::take_effects(std::vector<Effect> effects) {
  for (Effect& effect : effects) {
    const auto* const write = std::get_if<UnknownWrite>(&effect);
    const auto is_alike = [&](const Effect& other) {
      const auto* const earlier = std::get_if<UnknownWrite>(&other);
      return earlier != nullptr && *earlier == *write;
    };
    constexpr std::size_t kMostWrites = 100;
    if (write != nullptr && group_.effects.size() >= kMostWrites) effect = UnknownWrite{};
    if (write == nullptr || std::ranges::none_of(group_.effects, is_alike))
      group_.effects.push_back(std::move(effect));
  }
}

void GroupGatherer::take_table_map(const BinlogEvent& event) {
  require_open();
  Bytes in{event.body};
  const std::uint64_t id = in.number(6);
  in.take(2);
  const std::string_view database = in.packed_text();
  in.take(1);
  std::erase(wanted_tables_, id);
  if (!setup_.wants || !setup_.wants(database, in.packed_text())) return;
  wanted_tables_.push_back(id);
  group_.rows.add(event.bytes, setup_.spill);
}

// Fields up to a zero, and then whole events with no checksums, as one zstd frame.
bool GroupGatherer::take_payload(const BinlogEvent& event) {
  constexpr std::uint64_t kCompressionField = 2;
  require_open();
  if (is_in_payload_) throw UnreadableEvent{"a compressed transaction holds another"};
  Bytes in{event.body};
  for (std::uint64_t field = in.packed(); field != 0; field = in.packed()) {
    Bytes value{in.packed_text()};
    if (field == kCompressionField && value.packed() != 0)
      throw UnreadableEvent{"a transaction is compressed in an unknown way"};
  }
  const std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> context{ZSTD_createDCtx(),
                                                                        ZSTD_freeDCtx};
  ZSTD_inBuffer compressed{in.rest().data(), in.rest().size(), 0};
  std::string events;
  bool has_ended = false;
  is_in_payload_ = true;
  for (bool is_full = true; is_full || compressed.pos < compressed.size;) {
    const std::size_t held = events.size();
    events.resize(held + (ZSTD_DStreamOutSize() / 4));
    ZSTD_outBuffer room{events.data(), events.size(), held};
    if (ZSTD_isError(ZSTD_decompressStream(context.get(), &room, &compressed)) != 0)
      throw UnreadableEvent{"a compressed transaction is malformed"};
    is_full = room.pos == room.size;
    std::string_view rest{events.data(), room.pos};
    while (rest.size() >= BinlogEvent::kHeaderSize && rest.size() >= BinlogEvent{rest}.size) {
      const BinlogEvent inner{rest.substr(0, BinlogEvent{rest}.size)};
      has_ended = take_event(inner);
      rest.remove_prefix(inner.bytes.size());
    }
    events.resize(room.pos);
    events.erase(0, room.pos - rest.size());
  }
  is_in_payload_ = false;
  if (!events.empty()) throw UnreadableEvent{"a compressed transaction ends too early"};
  return has_ended;
}

}  // namespace tidemark::mysql
