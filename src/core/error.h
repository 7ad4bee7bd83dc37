#pragma once

#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/names.h"

namespace tidemark {

// Errors are sorted by what happens next, and are sorted where they arise.

// A transient failure: reconnect and replay.
class RetryError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A person must act. The message names the cause and the fix.
class StopError : public std::runtime_error {
 public:
  StopError(std::string_view cause, std::string_view fix);
  [[nodiscard]] std::string_view cause() const { return {what(), cause_length_}; }
  [[nodiscard]] std::string_view fix() const;

 private:
  std::size_t cause_length_;
};

// A refusal that often passes by itself, and may as well be a mistake in the setup. A pipeline
// that has been running retries it, and one that never has stops.
class PassingRefusal : public RetryError {
 public:
  PassingRefusal(std::string_view cause, std::string_view fix);
  [[nodiscard]] const StopError& as_mistake() const { return mistake_; }

 private:
  StopError mistake_;
};

// A server refused our credentials, or they could not be had, as happens during a rotation.
class LoginRefused : public PassingRefusal {
 public:
  using PassingRefusal::PassingRefusal;
};

// The command line or the config is wrong.
class UsageError : public StopError {
 public:
  using StopError::StopError;
};

// A destination will never take this one row, and would take others.
class RowRefused : public StopError {
 public:
  using StopError::StopError;
};

// A sink cannot use one change to one table, because the change lacks something that the source no
// longer has. Reading that table again mends the sink's rows.
class UnusableChange : public RowRefused {
 public:
  UnusableChange(const TableName& table, std::string_view explanation);
  [[nodiscard]] std::string_view explanation() const;
  [[nodiscard]] const TableName& table() const { return *table_; }

 private:
  std::shared_ptr<const TableName> table_;
};

// The stream has lost changes that the sinks need. Only reading every table again mends that.
class GapError : public StopError {
 public:
  explicit GapError(std::string_view explanation);
  [[nodiscard]] std::string_view explanation() const;
};

// Retrying or waiting has brought no progress in the time allowed.
class GaveUp : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A wait was cut short on request. Not a failure.
class Cancelled : public std::exception {
 public:
  [[nodiscard]] const char* what() const noexcept override { return "cancelled"; }
};

[[noreturn]] void broken_invariant(const char* what);

// Asserts an invariant, in release builds too: aborting costs only a replay.
inline void ensure(bool holds, const char* what) {
  if (!holds) broken_invariant(what);
}

}  // namespace tidemark
