#include <gtest/gtest.h>

#include "postgres/result.h"

namespace tidemark::postgres {
namespace {

std::string outcome_of_refusal(const std::string& sqlstate) {
  try {
    throw_connect_error("connection to server failed: FATAL:  " + sqlstate + ": no\n");
  } catch (const PassingRefusal&) {
    return "retried once running";
  } catch (const RetryError&) {
    return "retried";
  } catch (const StopError&) {
    return "stops";
  }
}

TEST(ConnectError, IsRetriedIfItMayPassByItself) {
  for (const char* const away : {"XX000", "53300", "57P03", "08006"})
    EXPECT_EQ(outcome_of_refusal(away), "retried") << away;
  for (const char* const login : {"28P01", "28000", "3D000", "55000"})
    EXPECT_EQ(outcome_of_refusal(login), "retried once running") << login;
  EXPECT_EQ(outcome_of_refusal("42501"), "stops");
}

}  // namespace
}  // namespace tidemark::postgres
