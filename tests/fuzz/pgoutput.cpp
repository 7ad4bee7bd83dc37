#include <fmt/core.h>

#include <array>

#include "format/json_events.h"
#include "fuzz/target.h"
#include "pgwire/wire_reader.h"
#include "sources/postgres/stream/assembler.h"
#include "sources/postgres/stream/replication_stream.h"
#include "unit/wire.h"

namespace tidemark::fuzz {
namespace {

constexpr Oid kPlain = 10;
constexpr Oid kParent = 20;
constexpr Oid kPartition = 21;
constexpr Oid kSibling = 22;
constexpr Oid kDropped = 30;
constexpr Oid kCreated = 40;
constexpr Xid kTop = 700;
constexpr Xid kSilentlyRolledBack = kTop + 2;

// Not json, whose syntax is the server's to check.
constexpr std::array kColumnKinds{TypeKind::Text, TypeKind::Integer, TypeKind::Bool,
                                  TypeKind::Bytea, TypeKind::UtcTimestamp};

std::shared_ptr<const Type> column_type(Oid oid) {
  static std::array<std::shared_ptr<const Type>, kColumnKinds.size()> types;
  const std::size_t index = oid % types.size();
  if (!types[index]) types[index] = std::make_shared<Type>(Type{kColumnKinds[index], "type"});
  return types[index];
}

class FakeLookups final : public postgres::SourceLookups {
 public:
  explicit FakeLookups(bool tables_dropped) : tables_dropped_{tables_dropped} {}

  std::shared_ptr<const Type> type(Oid oid, const TableName& /*name*/, Xid /*xid*/) override {
    return column_type(oid);
  }
  std::optional<Texts> key_columns(Oid /*table*/) override {
    return tables_dropped_ ? std::nullopt : std::optional{Texts{"id"}};
  }
  void add_constraints(Oid /*table*/, Table& /*shape*/, bool /*fresh*/) override {}
  std::vector<Oid> lineage(Oid table, Xid /*xid*/) override {
    if (table == kDropped) return {};
    if (table == kPartition || table == kSibling) return {table, kParent};
    return {table};
  }
  std::vector<Oid> leaves(Oid /*table*/) override { return {kPartition, kSibling}; }
  bool any_rolled_back(const std::vector<Xid>& xids) override {
    return std::ranges::count(xids, kSilentlyRolledBack) > 0;
  }

 private:
  bool tables_dropped_;
};

postgres::SourceTable chosen_table(Oid oid, TableId id) {
  auto table = std::make_shared<Table>();
  table->id = id;
  table->name = {"public", fmt::format("t{}", oid)};
  table->columns = {{"id", column_type(1)}, {"v", column_type(0)}};
  table->key = {0};
  table->partitioned = oid == kParent;
  return {.oid = oid, .shape = table};
}

void check_encoding(JsonEventEncoder& encoder, const Event& event) {
  Buffer out;
  try {
    encoder.encode(event, out);
  } catch (const StopError&) {
    return;
  }
  ensure(is_compact_json(out.view()), "an event is valid JSON");
  const EncodedPosition read_back = position_of_json_event(out.view());
  ensure(read_back.well_formed && read_back.position == event.position(),
         "an event's position can be read back");
}

void fuzz_pgoutput(Input input) try {
  const BatchLimits limits{.max_rows = 1 + input.below(8)};
  const std::size_t variation = input.below(8);
  FakeLookups lookups{variation == 1};
  JsonEventEncoder encoder{{"plain", "parent"}};
  Batcher batcher{limits, Cursor{}, [&](const std::unique_ptr<Batch>& batch, Cursor /*through*/) {
                    if (!batch) return;
                    for (const Event& event : batch->events()) {
                      check_encoding(encoder, {.op = Op::Begin, .transaction = event.transaction});
                      check_encoding(encoder, event);
                    }
                  }};
  postgres::Assembler assembler{
      {.tables = {chosen_table(kPlain, 0), chosen_table(kParent, 1)},
       .spill = {scratch_directory(), variation == 2 ? 100 : kMiB},
       .relations = {.is_new = [](Oid oid) { return oid == kCreated; },
                     .is_wanted = [](const auto&, const auto&) { return true; }}},
      lookups,
      batcher};

  while (!input.empty()) {
    const Isolated bytes{input.part()};
    const postgres::StreamFrame frame = postgres::decode_frame(bytes.view());
    if (const auto* const data = std::get_if<postgres::XLogData>(&frame)) {
      assembler.take(data->payload, data->start, {});
      while (assembler.unspilling()) assembler.unspill_next({});
    } else {
      batcher.keepalive(std::get<postgres::Keepalive>(frame).position);
      batcher.offer({});
    }
  }
  batcher.flush();
  // NOLINTBEGIN(*-empty-catch): these end a session
} catch (const postgres::ProtocolError&) {
} catch (const GapError&) {
} catch (const postgres::RereadWithoutStreaming&) {
} catch (const TablesOutdated&) {
}
// NOLINTEND(*-empty-catch)

using InStream = std::optional<Xid>;

std::string framed(const std::string& message) {
  return Wire{'w'}.int64(150).int64(0).int64(0).raw(message);
}

std::string session(const Texts& messages) {
  Texts frames;
  std::ranges::transform(messages, std::back_inserter(frames), framed);
  frames.push_back(Wire{'k'}.int64(900).int64(0).byte(1));
  return as_byte(2) + as_byte(0) + as_parts(frames);
}

Wire relation_message(Oid oid, char identity = 'd', InStream xid = {}) {
  Wire wire{'R', xid};
  wire.int32(oid).string("public").string(fmt::format("t{}", oid)).byte(identity).int16(2);
  const std::string id = Wire{'\1'}.string("id").int32(1).int32(0);
  const std::string v = Wire{'\0'}.string("v").int32(0).int32(0);
  return wire.raw(oid == kPartition ? v + id : id + v);
}

Wire insert_message(Oid oid, InStream xid = {}) {
  return Wire{'I', xid}.int32(oid).tuple('N', {"1", "2"});
}

Wire logical_message(bool transactional) {
  return Wire{'M'}.byte(transactional ? 1 : 0).int64(300).string("prefix").int32(2).raw("hi");
}

}  // namespace

Target pgoutput_target() {
  const std::string begin = Wire{'B'}.int64(200).int64(0).int32(kTop);
  const std::string commit = Wire{'C'}.byte(0).int64(200).int64(208).int64(0);
  const std::string origin = Wire{'O'}.int64(1).string("origin");
  const auto start = [](char first) { return Wire{'S'}.int32(kTop).byte(first); };
  const auto abort = [](Xid subxid) { return Wire{'A'}.int32(kTop).int32(subxid); };
  const std::vector<Texts> scripts{
      {begin, origin, Wire{'Y'}.int32(9000).string("public").string("mood"),
       relation_message(kPlain), insert_message(kPlain),
       Wire{'U'}.int32(kPlain).tuple('K', {"1", "NULL"}).tuple('N', {"2", "TOAST"}),
       Wire{'D'}.int32(kPlain).tuple('K', {"2", "NULL"}), Wire{'T'}.int32(1).byte(0).int32(kPlain),
       logical_message(true), commit, logical_message(false)},
      {begin, relation_message(kParent, 'f'), relation_message(kDropped),
       Wire{'U'}.int32(kParent).tuple('O', {"1", "big"}).tuple('N', {"2", "TOAST"}), commit},
      {begin, relation_message(kPartition), relation_message(kSibling, 'f'),
       insert_message(kPartition), Wire{'T'}.int32(2).byte(0).int32(kPartition).int32(kSibling),
       commit},
      {start(1), origin, relation_message(kPlain, 'd', kTop), insert_message(kPlain, kTop + 1),
       Wire{'E'}, abort(kTop + 1), start(0), insert_message(kPlain, kTop + 3), Wire{'E'},
       Wire{'c'}.int32(kTop).byte(0).int64(500).int64(508).int64(0)},
      {start(1), Wire{'E'}, begin, relation_message(kPlain), commit, abort(kTop)}};

  Target target{"pgoutput", fuzz_pgoutput};
  for (const Texts& script : scripts) {
    target.seeds.push_back(session(script));
    for (const std::string& message : script) {
      // libFuzzer refuses longer words.
      if (const std::string word = as_parts({framed(message)}); word.size() <= 64) {
        target.dictionary.push_back(word);
      }
    }
  }
  return target;
}

}  // namespace tidemark::fuzz
