#include "sinks/kafka/kafka_settings.h"
#include "unit/support.h"

namespace tidemark::kafka {
namespace {

// Empty if it is left to the brokers.
std::string least_in_sync(const TopicSettings& settings, int brokers_replication,
                          int brokers_in_sync) {
  return settings.config_of_new_topic(brokers_replication, brokers_in_sync)["min.insync.replicas"];
}

TEST(NewKafkaTopic, NeedsTwoInSyncIfItHasThreeReplicas) {
  EXPECT_EQ(least_in_sync({.replication = 3}, 1, 1), "2");
  EXPECT_EQ(least_in_sync({}, 3, 1), "2");
  EXPECT_EQ(least_in_sync({.replication = 2}, 3, 1), "");
  EXPECT_EQ(least_in_sync({}, 1, 1), "");
}

TEST(NewKafkaTopic, KeepsTheUsersChoiceAndTheBrokersHigherOne) {
  EXPECT_EQ(least_in_sync({.replication = 3, .config = {{"min.insync.replicas", "1"}}}, 1, 1), "1");
  EXPECT_EQ(least_in_sync({.replication = 5}, 1, 3), "");
}

}  // namespace
}  // namespace tidemark::kafka
