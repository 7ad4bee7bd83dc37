#include "sinks/redis/refusals.h"
#include "unit/support.h"

namespace tidemark::redis {
namespace {

std::string aborted_for() { return "EXECABORT Transaction discarded because of: "; }

TEST(RedisRefusal, IsRetriedIfItPassesByItself) {
  for (const std::string reply :
       {"OOM command not allowed when used memory > 'maxmemory'.", "READONLY You can't write",
        "LOADING Redis is loading", "MISCONF Errors writing to the AOF file",
        "NOREPLICAS Not enough", "MASTERDOWN Link with MASTER is down", "BUSY Redis is busy",
        "UNBLOCKED force unblock", "ERR max number of clients reached",
        "ERR WAIT cannot be used with replica instances."}) {
    for (const std::string& text : {reply, aborted_for() + reply})
      EXPECT_THAT(error_of<RetryError>([&] { throw_error(text, {}); }), HasSubstr(reply));
  }
}

TEST(RedisRefusal, NamesItsFixOtherwise) {
  const Address address{.login = {.user = "app", .commands = "+exec"}};
  EXPECT_THAT(error_of<StopError>([&] { throw_error(aborted_for() + "NOPERM no", address); }),
              HasSubstr("ACL SETUSER app +exec"));
  EXPECT_THAT(error_of<StopError>(
                  [&] { throw_error("ERR unknown command 'AUTH', with args hunter2", address); }),
              Not(HasSubstr("hunter2")));
  EXPECT_THROW(throw_error("WRONGPASS invalid username-password pair", address), LoginRefused);
}

}  // namespace
}  // namespace tidemark::redis
