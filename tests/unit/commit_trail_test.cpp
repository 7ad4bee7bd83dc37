#include "sources/postgres/stream/commit_trail.h"

#include "unit/support.h"
#include "unit/wire.h"

namespace tidemark::postgres {
namespace {

TEST(CommitTrail, KnowsACommitFromItsFirstChange) {
  CommitTrail trail{std::nullopt, std::nullopt, Lsn{100}};
  trail.see(std::string{Wire{'B'}.int64(200).int64(5).int32(7)});
  EXPECT_EQ(trail.latest(Lsn{150}), (Evidence{std::nullopt, Lsn{100}, Lsn{150}}));
  trail.see("I");
  const Evidence latest = trail.latest(Lsn{150});
  EXPECT_EQ(latest.commit.value_or(Evidence::Commit{}).at, Lsn{200});
  EXPECT_EQ(latest.quiet_until, Lsn{201});
  EXPECT_EQ(trail.below(Lsn{150}), (Evidence{std::nullopt, Lsn{100}, Lsn{150}}));
}

TEST(CommitTrail, GoesOnFromTheLastReadUnlessItStartsBeforeThatCommit) {
  const Evidence released{Evidence::Commit{Lsn{100}}, Lsn{101}, Lsn{150}};
  const Evidence read{Evidence::Commit{Lsn{200}}, Lsn{201}, Lsn{250}};
  CommitTrail resumed{released, read, Lsn{250}};
  EXPECT_EQ(resumed.latest(Lsn{300}), (Evidence{read.commit, Lsn{201}, Lsn{300}}));
  EXPECT_EQ(resumed.below(Lsn{180}), released);
  const CommitTrail rewound{released, read, Lsn{150}};
  EXPECT_EQ(rewound.latest(Lsn{180}), (Evidence{released.commit, Lsn{101}, Lsn{180}}));
}

}  // namespace
}  // namespace tidemark::postgres
