#include "sources/postgres/gaps.h"

#include "unit/support.h"

namespace tidemark::postgres {
namespace {

// As after a run that confirmed 700.
class GapTest : public testing::Test {
 protected:
  [[nodiscard]] std::string gap() const { return find_gap(facts, memory, record).value_or(""); }

  StreamFacts facts{.server = {"system", 5},
                    .timeline = {1},
                    .wal_end = Lsn{1000},
                    .slot_name = "slot",
                    .slot = Slot{Lsn{700}},
                    .publication = 42};
  SourceMemory memory{
      .released = checkpoint_on(1, Lsn{700}), .furthest_seen = Lsn{700}, .knows_all_sent = true};
  std::optional<StreamRecord> record = StreamRecord{{"system", 5}, "slot", 42};
};

TEST_F(GapTest, APromotionDropsTheEvidenceOfWhatWasOnlyRead) {
  memory.last_read = checkpoint_on(1, Lsn{900});
  EXPECT_EQ(last_read_in_history(facts, memory), memory.last_read);
  facts.timeline = {2, {{1, Lsn{900}}}};
  EXPECT_EQ(last_read_in_history(facts, memory), memory.last_read);
  facts.timeline = {2, {{1, Lsn{800}}}};
  EXPECT_EQ(gap(), "");
  EXPECT_FALSE(last_read_in_history(facts, memory));
}

TEST_F(GapTest, ASlotBehindWhatWasReleasedIsOnlyAReplayAndOneBeyondItIsAGap) {
  EXPECT_EQ(gap(), "");
  facts.slot = Slot{Lsn{600}};
  EXPECT_EQ(gap(), "");
  facts.slot = Slot{Lsn{701}};
  EXPECT_THAT(gap(), HasSubstr("recreated, or advanced by someone else"));
}

TEST_F(GapTest, ACrashWhileMakingTheSlotIsNoGap) {
  memory = {};
  EXPECT_EQ(gap(), "");
  facts.slot.reset();
  EXPECT_EQ(gap(), "");
}

TEST_F(GapTest, ASlotWithoutStateIsAGapOnlyWithoutItsPublication) {
  memory = {};
  record.reset();
  EXPECT_EQ(gap(), "");
  facts.publication_is_new = true;
  EXPECT_THAT(gap(), HasSubstr("younger"));
}

TEST_F(GapTest, ASlotThatIsInvalidatedOrGoneOrAnotherIsAGap) {
  facts.slot = Slot{Lsn{700}, true};
  EXPECT_THAT(gap(), HasSubstr("invalidated"));
  facts.slot.reset();
  EXPECT_THAT(gap(), HasSubstr("is gone"));
  facts.slot_name = "other";
  EXPECT_THAT(gap(), HasSubstr("config now names other"));
}

TEST_F(GapTest, AnotherServerOrDatabaseIsAGap) {
  for (const ServerIdentity& server : {ServerIdentity{"other", 5}, ServerIdentity{"system", 6}}) {
    facts.server = server;
    EXPECT_THAT(gap(), HasSubstr("another server or database"));
  }
}

TEST_F(GapTest, WalThatEndsBelowWhatWasSeenIsAGap) {
  memory.furthest_seen = Lsn{1008};
  EXPECT_THAT(gap(), HasSubstr("restored"));
}

TEST_F(GapTest, ATimelineIsAGapOnlyIfItForkedBeforeWhatWasSeen) {
  facts.timeline = {2, {{1, Lsn{800}}}};
  memory.furthest_seen = Lsn{800};
  EXPECT_EQ(gap(), "");
  EXPECT_EQ(shared_history(facts, memory), Lsn{800});
  memory.furthest_seen = Lsn{801};
  EXPECT_THAT(gap(), HasSubstr("timeline 2 lacks changes"));
}

TEST_F(GapTest, SoIsOneWhereNothingCanSayWhatASinkWasSent) {
  facts.timeline = {2, {{1, Lsn{800}}}};
  memory.knows_all_sent = false;
  EXPECT_THAT(gap(), HasSubstr("may have seen"));
}

TEST_F(GapTest, AReplacedPublicationIsAGap) {
  facts.publication = 43;
  EXPECT_THAT(gap(), HasSubstr("publication"));
}

}  // namespace
}  // namespace tidemark::postgres
