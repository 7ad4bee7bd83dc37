#include <rapidcheck.h>

#include <array>

#include "pgwire/copy_text.h"
#include "pgwire/wire_reader.h"
#include "sources/postgres/server.h"
#include "sources/postgres/stream/read_pacer.h"
#include "sources/postgres/stream/replication_stream.h"
#include "sources/postgres/stream/spill.h"
#include "unit/support.h"
#include "unit/wire.h"

namespace tidemark::postgres {
namespace {

using namespace std::chrono_literals;

TEST(Frames, TakeThePositionFromTheStartFieldAndCountTimeFrom2000) {
  const std::string bytes = Wire{'w'}.int64(100).int64(900).int64(1'000'000).raw("payload");
  const auto data = std::get<XLogData>(decode_frame(bytes));
  EXPECT_EQ(data.start, Lsn{100});
  EXPECT_EQ(data.sent, std::chrono::sys_days{2000y / 1 / 1} + 1s);
  EXPECT_EQ(data.payload, "payload");
}

TEST(Frames, RejectDamage) {
  const std::string keepalive = Wire{'k'}.int64(100).int64(0).byte(1);
  EXPECT_TRUE(std::get<Keepalive>(decode_frame(keepalive)).reply_requested);
  EXPECT_GE(rejected_mutations<ProtocolError>(keepalive, decode_frame), keepalive.size());
}

TEST(Frames, KeepReceivedApartFromFlushed) {
  const std::string expected = Wire{'r'}.int64(900).int64(100).int64(100).int64(5).byte(1);
  EXPECT_EQ(encode_status({Lsn{900}, Lsn{100}, true}, kPostgresEpoch + 5us), expected);
}

TEST(Frames, AreReportedEveryThirdOfTheServersTimeoutWithinBounds) {
  EXPECT_EQ(status_interval(6s), 2s);
  EXPECT_EQ(status_interval(600ms), 500ms);
  EXPECT_EQ(status_interval(60s), 10s);
  EXPECT_EQ(status_interval(0s), 10s);
}

TEST(CopyText, SplitsAndUnescapes) {
  std::string line = "1\t\\N\t\\\\N\t\ta\\tb\\n\\r\\b\\f\\v\n";
  const std::string original = line;
  std::array<Value, 5> row{Value{}, Value{}, Value{}, Value{}, Value{}};
  split_copy_row(line, row);
  EXPECT_EQ(row[0].text(), "1");
  EXPECT_EQ(row[1].kind(), Value::Kind::Null);
  EXPECT_EQ(row[2].text(), "\\N");
  EXPECT_TRUE(row[3].has_text() && row[3].text().empty());
  EXPECT_EQ(row[4].text(), "a\tb\n\r\b\f\v");
  EXPECT_GT(rejected_mutations<ProtocolError>(
                original, [&](std::string& damaged) { split_copy_row(damaged, row); }),
            original.size());
}

TEST(SynchronousStandbyNames, MatchAsTheServerMatchesThem) {
  for (const char* names : {"*", "TideMark", "a, tidemark", "ANY 1 (a, \"tidemark\")", "2 (a,*)"}) {
    EXPECT_TRUE(names_standby(names, "tidemark")) << names;
  }
  for (const char* names : {"", "tidemark2", "FIRST 1 (a, \"tidemark b\")"}) {
    EXPECT_FALSE(names_standby(names, "tidemark")) << names;
  }
  EXPECT_FALSE(names_standby("ANY 1 (a)", "any"));
}

TEST(ConnectErrors, AreSortedBySqlstate) {
  const auto fail = [](const char* message) { return [message] { throw_connect_error(message); }; };
  EXPECT_EQ(error_of<RetryError>(fail("failed: FATAL:  53300: too many\nLOCATION:  x, y.c:1\n")),
            "failed: FATAL:  too many");
  EXPECT_THAT(error_of<RetryError>(fail("failed: Connection refused\n\tIs it up?\n")),
              HasSubstr("refused"));
  EXPECT_THAT(error_of<NotAcceptingConnections>(fail("FATAL:  57P03: shutting down")),
              HasSubstr("down"));
  EXPECT_THAT(error_of<LoginRefused>(fail("failed: FATAL:  28P01: bad password")),
              HasSubstr("bad password"));
  EXPECT_EQ(error_of<RetryError>(fail("FATAL:  XX000: no compute node")),
            "FATAL:  no compute node");
  EXPECT_THAT(error_of<SqlError>(fail("FATAL:  42501: no right")), HasSubstr("no right"));
}

// A transaction's savepoints, kept the obvious way, as a model for the spill.
class SavepointModel {
 public:
  explicit SavepointModel(Xid top)
      : spill_{std::filesystem::temp_directory_path(), top, Lsn{}}, next_xid_{top + 1} {
    open_.push_back({{top}, 0});
  }

  void step(std::uint8_t pick) {
    if (pick % 8 < 4) {
      kept_.emplace_back(pick == 0 ? 300'000 : 1 + kept_.size(), static_cast<char>(pick | 1U));
      spill_.append(open_.back().xids.front(), {kept_.back()});
    } else if (pick % 8 < 6) {
      open_.push_back({{next_xid_++}, kept_.size()});
    } else if (open_.size() > 1) {
      const Savepoint closed = std::move(open_.back());
      open_.pop_back();
      if (pick % 8 == 6) {
        std::ranges::copy(closed.xids, std::back_inserter(open_.back().xids));
        return;
      }
      // The server aborts released children first.
      for (const Xid xid : std::span{closed.xids}.subspan(1)) spill_.roll_back(xid);
      spill_.roll_back(closed.xids.front());
      kept_.resize(closed.kept_before);
    }
  }

  bool agrees() {
    std::vector<std::string> read;
    while (const auto message = spill_.read_next()) read.emplace_back(message->bytes);
    return read == kept_;
  }

 private:
  struct Savepoint {
    std::vector<Xid> xids;
    std::size_t kept_before;
  };

  Spill spill_;
  Xid next_xid_;
  std::vector<Savepoint> open_;
  std::vector<std::string> kept_;
};

TEST(Spill, KeepsExactlyWhatSurvivesNestedSavepointsAcrossXidWraparound) {
  EXPECT_TRUE(rc::check([](const std::vector<std::uint8_t>& picks, bool near_wraparound) {
    SavepointModel model{near_wraparound ? 0xFFFFFFFCU : 700U};
    for (const std::uint8_t pick : picks) model.step(pick);
    RC_ASSERT(model.agrees());
  }));
}

TEST(Spill, ListsSurvivingSubtransactionsInPieces) {
  Spill spill{std::filesystem::temp_directory_path(), 700, Lsn{}};
  for (const Xid xid : {701, 700, 702, 703, 704}) spill.append(xid, {"message"});
  spill.roll_back(704);
  EXPECT_THAT(spill.take_subxids(2), ElementsAre(703, 702));
  EXPECT_THAT(spill.take_subxids(2), ElementsAre(701));
  EXPECT_THAT(spill.take_subxids(2), IsEmpty());
}

// The last pause against a server that sends at this spacing and can queue this many messages.
std::optional<Duration> settled_pause(std::chrono::microseconds spacing, int buffered) {
  ReadPacer pacer;
  Timestamp now{1h};
  std::optional<Duration> last_pause;
  for (int i = 0; i < 2000; ++i) {
    pacer.on_message(now += spacing);
    const auto pause = pacer.on_drained();
    if (!pause) continue;
    last_pause = pause;
    const Timestamp end = now + std::chrono::ceil<std::chrono::microseconds>(*pause);
    for (int n = 0; n < buffered && now + spacing < end; ++n) pacer.on_message(now += spacing);
    now = end;
  }
  return last_pause;
}

TEST(ReadPacer, PausesUnderABacklogButNotUnderATrickleOrIntoAStall) {
  EXPECT_EQ(settled_pause(5us, 100'000), 20ms);
  EXPECT_EQ(settled_pause(250us, 100'000), std::nullopt);
  EXPECT_LT(settled_pause(5us, 200).value_or(1h), 4ms);
}

}  // namespace
}  // namespace tidemark::postgres
