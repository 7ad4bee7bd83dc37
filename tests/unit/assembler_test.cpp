#include "sources/postgres/stream/assembler.h"

#include <fmt/core.h>

#include "pgwire/wire_reader.h"
#include "unit/support.h"
#include "unit/wire.h"

namespace tidemark::postgres {
namespace {

constexpr Oid kOurs = 10;
constexpr Oid kOther = 20;
constexpr Xid kTop = 700;

using Script = std::vector<std::string>;
using InStream = std::optional<Xid>;

Wire begin(std::uint64_t lsn = 200) { return Wire{'B'}.int64(lsn).int64(0).int32(kTop); }
Wire commit(std::uint64_t lsn = 200) {
  return Wire{'C'}.byte(0).int64(lsn).int64(lsn + 8).int64(0);
}
Wire stream_start(bool first = true) { return Wire{'S'}.int32(kTop).byte(first ? 1 : 0); }
Wire stream_abort(Xid subxid) { return Wire{'A'}.int32(kTop).int32(subxid); }
Wire stream_commit() { return Wire{'c'}.int32(kTop).byte(0).int64(500).int64(508).int64(0); }

Wire relation(Oid oid = kOurs, InStream xid = {}, const std::string& second_column = "v",
              char identity = 'd') {
  Wire wire{'R', xid};
  wire.int32(oid).string("public").string(oid == kOurs ? "t" : "other").byte(identity).int16(2);
  wire.byte(1).string("id").int32(23).int32(0);
  return wire.byte(identity == 'f' ? 1 : 0).string(second_column).int32(25).int32(0);
}

Wire insert(const std::string& id, InStream xid = {}, Oid oid = kOurs) {
  return Wire{'I', xid}.int32(oid).tuple('N', {id, "a"});
}

Wire message(bool transactional, InStream xid = {}) {
  return Wire{'M', xid}.byte(transactional ? 1 : 0).int64(300).string("prefix").int32(2).raw("hi");
}

class FakeLookups final : public SourceLookups {
 public:
  std::shared_ptr<const Type> type(Oid /*oid*/, const TableName& /*name*/, Xid /*xid*/) override {
    return text_;
  }
  std::optional<std::vector<std::string>> key_columns(Oid /*table*/) override { return {{"id"}}; }
  void add_constraints(Oid /*table*/, Table& /*shape*/, bool /*fresh*/) override {}
  std::vector<Oid> lineage(Oid table, Xid /*xid*/) override { return {table}; }
  std::vector<Oid> leaves(Oid table) override { return {table}; }
  bool any_rolled_back(const std::vector<Xid>& xids) override {
    return std::ranges::find(xids, kSilentlyRolledBack) != xids.end();
  }

  static constexpr Xid kSilentlyRolledBack = 799;

 private:
  std::shared_ptr<const Type> text_ = type_of(TypeKind::Text);
};

std::string describe(const Event& event, Row row) {
  std::string text;
  for (std::size_t i = 0; i < row.size(); ++i) {
    constexpr std::array kKinds{"", "NULL", "TOAST", "ABSENT"};
    text += fmt::format(" {}={}{}", event.table != nullptr ? event.table->columns[i].name : "",
                        row[i].text(), kKinds.at(static_cast<std::size_t>(row[i].kind())));
  }
  return text;
}

// What the sinks would get from these messages.
std::vector<std::string> assemble(const Script& script, std::uint64_t spill_limit = kMiB) {
  std::vector<std::string> events;
  Batcher batcher{{}, Cursor{}, [&](const std::unique_ptr<Batch>& batch, Cursor) {
                    if (!batch) return;
                    for (const Event& event : batch->events()) {
                      if (event.op == Op::Commit) continue;
                      events.push_back(fmt::format("{} {}{}{}", event.seq, op_name(event.op),
                                                   describe(event, event.old_row),
                                                   describe(event, event.new_row)));
                      if (event.defect != Defect::None) events.back() = defect_text(event);
                    }
                  }};
  FakeLookups lookups;
  Assembler assembler{{.tables = {{.oid = kOurs, .shape = sample_table()}},
                       .spill = {std::filesystem::temp_directory_path(), spill_limit}},
                      lookups,
                      batcher};
  for (const std::string& bytes : script) {
    assembler.take(bytes, {}, {});
    while (assembler.unspilling()) assembler.unspill_next({});
  }
  batcher.flush();
  return events;
}

Script every_kind_of_message() {
  return {begin(),
          Wire{'O'}.int64(1).string("origin"),
          Wire{'Y'}.int32(9000).string("public").string("mood"),
          relation(),
          relation(kOther),
          insert("1"),
          insert("9", {}, kOther),
          Wire{'U'}.int32(kOurs).tuple('K', {"1", "NULL"}).tuple('N', {"2", "TOAST"}),
          Wire{'D'}.int32(kOurs).tuple('K', {"2", "NULL"}),
          Wire{'T'}.int32(2).byte(0).int32(kOther).int32(kOurs),
          message(true),
          commit(),
          message(false),
          stream_start(),
          insert("3", kTop),
          insert("4", kTop + 1),
          Wire{'E'},
          stream_abort(kTop + 1),
          stream_commit()};
}

TEST(Assembler, NumbersChangesBeforeAnyFilter) {
  EXPECT_THAT(assemble(every_kind_of_message()),
              ElementsAre("1 insert id=1 v=a", "3 update id=1 v=ABSENT id=2 v=TOAST",
                          "4 delete id=2 v=ABSENT", "6 truncate", "7 message =prefix =hi",
                          "0 message =prefix =hi", "1 insert id=3 v=a"));
}

TEST(Assembler, FillsUnchangedValuesFromAFullOldRow) {
  EXPECT_THAT(assemble({begin(), relation(kOurs, {}, "v", 'f'),
                        Wire{'U'}.int32(kOurs).tuple('O', {"1", "big"}).tuple('N', {"2", "TOAST"}),
                        Wire{'D'}.int32(kOurs).tuple('O', {"2", "NULL"}), commit()}),
              ElementsAre("1 update id=1 v=big id=2 v=big", "2 delete id=2 v=NULL"));
}

TEST(Assembler, MarksADeleteWithoutItsKeyAsUnusable) {
  EXPECT_THAT(assemble({begin(), relation(), Wire{'D'}.int32(kOurs).tuple('K', {"NULL", "a"})}),
              ElementsAre(HasSubstr("a delete of public.t lacks key column id")));
}

TEST(Assembler, ReleasesNothingOfAStreamedTransactionBeforeItsCommit) {
  Script script{stream_start(), relation(kOurs, kTop), insert("1", kTop), Wire{'E'}};
  EXPECT_THAT(assemble(script), IsEmpty());
  script.push_back(stream_abort(kTop));
  EXPECT_THAT(assemble(script), IsEmpty());
}

TEST(Assembler, KeepsAStreamedShapePrivateUntilItsCommit) {
  Script script{
      begin(),    relation(),  commit(),    stream_start(), relation(kOurs, kTop, "renamed"),
      Wire{'E'},  begin(300),  insert("1"), commit(300),    stream_commit(),
      begin(600), insert("2"), commit(600)};
  EXPECT_THAT(assemble(script), ElementsAre("1 insert id=1 v=a", "1 insert id=2 renamed=a"));
  script[9] = stream_abort(kTop);
  EXPECT_THAT(assemble(script), ElementsAre("1 insert id=1 v=a", "1 insert id=2 v=a"));
}

TEST(Assembler, ToleratesAStrayStreamAbort) {
  EXPECT_THAT(
      assemble({stream_abort(kTop), begin(), relation(), stream_abort(5), insert("1"), commit()}),
      ElementsAre("1 insert id=1 v=a"));
}

TEST(Assembler, AsksToReadAgainWheneverAStreamedTransactionIsInDoubt) {
  const auto reason = [](const Script& script, std::uint64_t limit = kMiB) {
    return error_of<RereadWithoutStreaming>([&] { assemble(script, limit); });
  };
  EXPECT_THAT(reason({stream_start(), message(true, kTop)}), HasSubstr("logical message"));
  EXPECT_THAT(reason({stream_start(), insert("1", FakeLookups::kSilentlyRolledBack),
                      insert("2", kTop), Wire{'E'}, stream_commit()}),
              HasSubstr("not announced"));
  EXPECT_THAT(reason({stream_start(false)}), HasSubstr("without its start"));
  EXPECT_THAT(reason({stream_start(), insert("1", kTop), insert("2", kTop)}, 40),
              HasSubstr("spill_limit"));
}

TEST(Assembler, RefusesMessagesOutOfOrder) {
  for (const Script& script :
       {Script{commit()}, Script{begin(), begin()}, Script{insert("1")},
        Script{begin(), insert("1")}, Script{begin(), commit(300)}, Script{Wire{'E'}},
        Script{stream_start(), begin()},
        Script{begin(), relation(), Wire{'I'}.int32(kOurs).tuple('N', {"1"})}}) {
    EXPECT_THAT(error_of<ProtocolError>([&] { assemble(script); }), HasSubstr("malformed data"));
  }
}

TEST(Assembler, TurnsDamagedBytesIntoErrorsAndNeverCrashes) {
  const Script whole = every_kind_of_message();
  for (std::size_t i = 0; i < whole.size(); ++i) {
    const auto use = [&](const std::string& damaged) {
      Script script = whole;
      script[i] = damaged;
      error_of<RereadWithoutStreaming>([&] { assemble(script); });
    };
    EXPECT_GT(rejected_mutations<StopError>(whole[i], use), 0) << "message " << i;
  }
}

}  // namespace
}  // namespace tidemark::postgres
