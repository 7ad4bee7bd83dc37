#include "pgwire/statement_queue.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include "core/units.h"

namespace tidemark::postgres {
namespace {

constexpr std::size_t kMostQueued = 2000;
constexpr std::size_t kMostPrepared = 10'000;

}  // namespace

void StatementQueue::bind(std::optional<std::string_view> parameter) {
  offsets_.push_back(parameter ? std::optional{parameters_.size()} : std::nullopt);
  if (parameter) (parameters_ += *parameter) += '\0';
}

void StatementQueue::add(const std::string& statement, bool needs_row) {
  PGconn* const connection = sql_.handle();
  if (sent_.empty() && PQenterPipelineMode(connection) == 0) sql_.lost();
  const auto [entry, is_new] = names_.try_emplace(statement);
  if (is_new) {
    entry->second = fmt::format("tidemark_{}", ++names_made_);
    if (PQsendPrepare(connection, entry->second.c_str(), statement.c_str(), 0, nullptr) == 0)
      sql_.lost();
    sent_.push_back({.prepares = statement});
  }
  std::vector<const char*> values;
  values.reserve(offsets_.size());
  for (const auto& offset : offsets_) values.push_back(offset ? &parameters_[*offset] : nullptr);
  if (PQsendQueryPrepared(connection, entry->second.c_str(), static_cast<int>(values.size()),
                          values.data(), nullptr, nullptr, 0) == 0) {
    sql_.lost();
  }
  sent_.push_back({.needs_row = needs_row});
  bytes_sent_ += parameters_.size();
  offsets_.clear();
  parameters_.clear();
  if (parameters_.capacity() > 4 * kMiB) parameters_.shrink_to_fit();
  if (sent_.size() >= kMostQueued || bytes_sent_ >= kMiB) drain();
}

void StatementQueue::drain() {
  if (sent_.empty()) return;
  PGconn* const connection = sql_.handle();
  if (PQpipelineSync(connection) == 0) sql_.lost();
  std::optional<Result> failure;
  for (const Sent& step : std::exchange(sent_, {})) {
    Result result = sql_.next_result(kNoTimeout);
    // A null follows each statement's result.
    sql_.next_result(kNoTimeout);
    if (!failure && !result.failed()) {
      missed_ = missed_ || (step.needs_row && result.rows_changed() == 0);
      continue;
    }
    if (!failure) failure = std::move(result);
    if (step.prepares) names_.erase(*step.prepares);
  }
  bytes_sent_ = 0;
  sql_.next_result(kNoTimeout);
  const bool left = PQexitPipelineMode(connection) == 1;
  if (failure) failure->throw_if_failed();
  if (!left) sql_.lost();
  if (names_.size() > kMostPrepared) {
    sql_.query("DEALLOCATE ALL");
    names_.clear();
  }
}

}  // namespace tidemark::postgres
