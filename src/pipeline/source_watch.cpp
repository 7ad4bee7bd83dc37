#include "pipeline/source_watch.h"

#include <utility>

#include "os/log.h"
#include "postgres/publication.h"
#include "postgres/server.h"

namespace tidemark {

SourceWatch::SourceWatch(Subject subject, Mailbox& mailbox)
    : subject_{std::move(subject)}, mailbox_{mailbox}, thread_{[this](const std::stop_token& stop) {
        try {
          run(stop);
        } catch (...) {
          if (!stop.stop_requested()) mailbox_.fail(std::current_exception());
        }
      }} {}

bool SourceWatch::publication_changed(postgres::Connection& sql) const {
  return postgres::publication_fingerprint(sql, subject_.publication) != subject_.fingerprint;
}

void SourceWatch::run(const std::stop_token& stop) {
  postgres::BriefConnection sql{subject_.url, stop};
  bool failing = false;
  // A healthy stream is worth more than a missed poll, so failures to ask are only logged.
  const auto miss = [&](const std::exception& error) {
    sql.close();
    log::write(std::exchange(failing, true) ? log::Level::Debug : log::Level::Info,
               fmt::format("cannot poll the source's catalog: {}", error.what()));
  };
  while (sleep_unless_stopped(std::chrono::seconds{1}, stop)) {
    try {
      sql.close_if_old(Clock::now());
      postgres::refuse_to_be_synchronous_standby(sql.get());
      if (publication_changed(sql.get())) publication_changed_ = true;
      failing = false;
      shutting_down_ = false;
    } catch (const postgres::NotAcceptingConnections& error) {
      shutting_down_ = true;
      miss(error);
    } catch (const RetryError& error) {
      miss(error);
    } catch (const postgres::SqlError& error) {
      miss(error);
    }
    if (publication_changed_ || shutting_down_) mailbox_.wakeup().notify();
  }
}

}  // namespace tidemark
