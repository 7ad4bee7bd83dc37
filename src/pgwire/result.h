#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/event.h"
#include "core/lsn.h"
#include "core/numbers.h"
#include "core/schema.h"

struct pg_result;

namespace tidemark::postgres {

// The server refused, and trying again would not help. Callers that know a better fix catch it.
class SqlError : public StopError {
 public:
  // What a violated constraint is, as far as the server says.
  struct Subject {
    TableName table;
    std::string column;
    std::string type;
    std::string constraint;
  };

  SqlError(std::string sqlstate, std::string message, std::string_view fix, Subject subject = {});
  [[nodiscard]] const Subject& subject() const { return subject_; }
  [[nodiscard]] const std::string& sqlstate() const { return sqlstate_; }
  [[nodiscard]] const std::string& message() const { return message_; }

 private:
  std::string sqlstate_;
  std::string message_;
  Subject subject_;
};

// The server is starting or shutting down.
class NotAcceptingConnections : public RetryError {
 public:
  using RetryError::RetryError;
};

// A lock was not to be had within lock_timeout.
class LockBusy : public RetryError {
 public:
  using RetryError::RetryError;
};

// Whether the server refused text because it is not valid in its encoding, or in UTF-8.
bool is_bad_text(const SqlError& error);

inline constexpr std::string_view kUndefinedTable = "42P01";
inline constexpr std::string_view kUndefinedColumn = "42703";
inline constexpr std::string_view kInsufficientPrivilege = "42501";
inline constexpr std::string_view kUndefinedObject = "42704";
inline constexpr std::string_view kNotInPrerequisiteState = "55000";

// Sorts libpq's verbose account of a failed connection into retry or stop.
[[noreturn]] void throw_connect_error(std::string_view verbose_message);
[[noreturn]] void throw_unexpected_reply();

// One row of a reply. Valid while its Result lives. A field that is missing or of the wrong form
// is a StopError.
class ResultRow {
 public:
  ResultRow(const pg_result* result, int row) : result_{result}, row_{row} {}

  // NULL reads as empty.
  [[nodiscard]] std::string text(int column) const;
  [[nodiscard]] bool is_null(int column) const;
  // Fills `row` with views of all the fields.
  void values(std::vector<Value>& row) const;
  [[nodiscard]] bool flag(int column) const { return text(column) == "t"; }
  [[nodiscard]] char letter(int column) const { return text(column)[0]; }
  [[nodiscard]] Lsn lsn(int column) const;
  [[nodiscard]] Oid oid(int column) const { return number<Oid>(column); }
  template <std::integral T>
  [[nodiscard]] T number(int column) const {
    const auto value = parse_integer<T>(text(column));
    if (!value) throw_unexpected_reply();
    return *value;
  }

  // A row is its own iterator.
  const ResultRow& operator*() const { return *this; }
  void operator++() { ++row_; }
  friend bool operator==(const ResultRow&, const ResultRow&) = default;

 private:
  const pg_result* result_;
  int row_;
};

class Result {
 public:
  // Where a column of the reply comes from.
  struct Origin {
    Oid table = 0;
    int column = 0;

    friend bool operator==(const Origin&, const Origin&) = default;
  };

  struct Field {
    std::string name;
    Oid type = 0;
    std::int32_t modifier = -1;
  };

  explicit Result(pg_result* result) : result_{result} {}

  [[nodiscard]] ResultRow begin() const { return {result_.get(), 0}; }
  [[nodiscard]] ResultRow end() const;
  [[nodiscard]] bool empty() const { return begin() == end(); }
  [[nodiscard]] ResultRow front() const { return begin(); }
  [[nodiscard]] Origin origin(int column) const;

  [[nodiscard]] std::vector<Field> fields() const;
  [[nodiscard]] std::uint64_t rows_changed() const;
  [[nodiscard]] bool exists() const { return result_ != nullptr; }
  [[nodiscard]] bool starts_copy() const;
  [[nodiscard]] bool failed() const;
  void throw_if_failed() const;

 private:
  struct Clear {
    void operator()(pg_result* result) const;
  };

  std::unique_ptr<pg_result, Clear> result_;
};

// The array literal {1,2,3}, for use as a query parameter.
template <typename Numbers>
std::string array_literal(const Numbers& numbers) {
  std::string literal;
  for (const auto number : numbers) {
    (literal += literal.empty() ? "" : ",") += std::to_string(number);
  }
  return '{' + literal + '}';
}

}  // namespace tidemark::postgres
