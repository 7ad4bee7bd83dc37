#include "engine/ledger.h"

#include "unit/support.h"

namespace tidemark {
namespace {

class LedgerTest : public testing::Test {
 protected:
  LedgerTest() {
    for (const char* const name : {"a", "b"})
      ledger.enrol(name, LaneStanding::Role::Log, Lsn{100}, std::nullopt);
  }

  static Cursor at(std::uint64_t offset) { return Cursor::at(Lsn{offset}); }
  void set_durable(const char* name, std::optional<Cursor> cursor) {
    ledger.update(name, [&](LaneStanding& lane) { lane.durable = cursor; });
  }
  Lsn raised(const std::optional<Segments::Run>& synced = std::nullopt) {
    ledger.raise_floor(Lsn{1000}, synced);
    return ledger.floor();
  }

  Wakeup capture;
  Ledger ledger{Lsn{100}, capture};
};

TEST_F(LedgerTest, FreesOnlyWhatIsDurableInTheSlowestSinkAndNeverGoesBack) {
  set_durable("a", at(300));
  ledger.update("b", [](LaneStanding& lane) { lane.accepted = at(300); });
  EXPECT_EQ(raised(), Lsn{100});
  set_durable("b", at(200));
  EXPECT_EQ(raised(), Lsn{200});
  set_durable("b", at(150));
  EXPECT_EQ(raised(), Lsn{200});
}

TEST_F(LedgerTest, DoesNotMoveForTheMiddleOfATransaction) {
  for (const char* const name : {"a", "b"})
    set_durable(name, Cursor{Position::change(Lsn{200}, 5), Lsn{100}});
  EXPECT_EQ(raised(), Lsn{100});
}

TEST_F(LedgerTest, CountsOnTheJournalOnlyIfItJoinsTheLane) {
  set_durable("a", at(900));
  EXPECT_EQ(raised(Segments::Run{at(150), at(800)}), Lsn{100});
  EXPECT_EQ(raised(Segments::Run{at(100), at(800)}), Lsn{800});
}

TEST_F(LedgerTest, ALaneThatWasLetGoHoldsNothingAndComesBackNoLowerThanTheFloor) {
  set_durable("a", at(2000));
  set_durable("b", std::nullopt);
  EXPECT_EQ(raised(), Lsn{1000}) << "no further than was received";
  ledger.take_back("b", Lsn{500});
  EXPECT_EQ(ledger.all().at("b").durable, at(1000));
}

}  // namespace
}  // namespace tidemark
