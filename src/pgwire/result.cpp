#include "pgwire/result.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/text.h"

namespace tidemark::postgres {
namespace {

constexpr std::size_t kSqlstateLength = 5;
constexpr std::string_view kCannotConnectNow = "57P03";
constexpr std::string_view kLockNotAvailable = "55P03";
constexpr std::string_view kInternalError = "XX000";

bool is_transient(std::string_view sqlstate) {
  // Connection trouble, rollbacks, lack of resources (but not a configured limit such as the number
  // of slots), an object in use or locked, an operator's intervention, I/O errors, a session that
  // was idle too long, and a snapshot that is too old.
  constexpr std::array kTransient{"08",    "40", "53000", "531",   "532",   "533",  "55006",
                                  "55P03", "57", "58",    "25P03", "25P04", "72000"};
  return sqlstate.empty() || std::ranges::any_of(kTransient, [sqlstate](const char* prefix) {
           return sqlstate.starts_with(prefix);
         });
}

// Failures that the driver finds by itself have no SQLSTATE. It never translates them here, since
// the process keeps the C locale.
bool is_setup_mistake(std::string_view message) {
  constexpr std::array kSigns{
      "no password supplied", "certificate",     "SSL was required", "invalid ",
      "private key",          "channel binding", "service file",     "of service"};
  return std::ranges::any_of(
      kSigns, [message](const char* sign) { return message.find(sign) != std::string_view::npos; });
}

// The server calls a race with DDL an internal error, as it does its own bugs.
bool is_race_with_ddl(std::string_view sqlstate, std::string_view message) {
  constexpr std::array kSigns{"cache lookup failed", "could not open relation with OID",
                              "tuple concurrently"};
  // A walsender of PostgreSQL 14 goes on converting a detached partition's rows to its old root's.
  if (sqlstate == "42804") return message.starts_with("could not convert row type");
  return sqlstate == kInternalError &&
         std::ranges::any_of(kSigns, [message](auto sign) { return message.starts_with(sign); });
}

std::string fix_for(std::string_view message, std::string hint) {
  const auto says = [message](std::string_view text) {
    return message.find(text) != std::string_view::npos;
  };
  if (says("invalid memory alloc request size") || says("Cannot enlarge string buffer")) {
    return "PostgreSQL cannot send a row of over 1 GB as text, in which a bytea counts double. "
           "Shrink the value, or leave it out with columns under [source]. A change cannot be "
           "taken out of a slot, so after that run `tidemark drop` and start afresh";
  }
  return hint.empty() ? "remove that cause on the server, then start again" : std::move(hint);
}

// Removes the code from "… FATAL:  28P01: password authentication failed".
std::string take_sqlstate(std::string& line) {
  constexpr std::string_view kLead = ":  ";
  const auto lead = line.find(kLead);
  const auto at = lead + kLead.size();
  if (lead == std::string::npos || line.find(": ", at) != at + kSqlstateLength) return {};
  std::string sqlstate = line.substr(at, kSqlstateLength);
  line.erase(at - 1, kSqlstateLength + 2);
  return sqlstate;
}

}  // namespace

SqlError::SqlError(std::string sqlstate, std::string message, std::string_view fix, Subject subject)
    : StopError{fmt::format("PostgreSQL refused: {}", message), fix},
      sqlstate_{std::move(sqlstate)},
      message_{std::move(message)},
      subject_{std::move(subject)} {}

void throw_connect_error(std::string_view verbose_message) {
  std::vector<std::string> lines;
  std::string sqlstate;
  for (const std::string_view verbose_line : split(verbose_message, '\n')) {
    std::string line{verbose_line};
    if (line.starts_with("LOCATION:") || line.starts_with('\t')) continue;
    // With several attempts, one that may yet succeed decides.
    std::string code = take_sqlstate(line);
    if (!code.empty() && (sqlstate.empty() || is_transient(code))) sqlstate = std::move(code);
    lines.push_back(std::move(line));
  }
  const std::string message = join(lines, "; ");
  if (sqlstate == kCannotConnectNow) throw NotAcceptingConnections{message};
  // Proxies and managed services answer XX000 while the server behind them is away.
  if (sqlstate.empty() ? !is_setup_mistake(message)
                       : is_transient(sqlstate) || sqlstate == kInternalError) {
    throw RetryError{message};
  }
  constexpr std::string_view kFix =
      "check that URL's user, password, database and TLS settings, and the server's pg_hba.conf";
  if (sqlstate == kInsufficientPrivilege) throw SqlError{sqlstate, message, kFix};
  // Passwords, certificates and pg_hba.conf all change under a running server.
  throw LoginRefused{fmt::format("PostgreSQL refused: {}", message), kFix};
}

bool is_bad_text(const SqlError& error) {
  return error.sqlstate() == "22021" || error.sqlstate() == "22P05";
}

void throw_unexpected_reply() {
  throw StopError{"the server's reply to a query has a form that PostgreSQL does not send",
                  "point the source URL directly at PostgreSQL 14 or later"};
}

std::string ResultRow::text(int column) const {
  if (row_ >= PQntuples(result_) || column >= PQnfields(result_)) throw_unexpected_reply();
  return PQgetvalue(result_, row_, column);
}

bool ResultRow::is_null(int column) const { return PQgetisnull(result_, row_, column) == 1; }

void ResultRow::values(std::vector<Value>& row) const {
  row.clear();
  for (int column = 0; column < PQnfields(result_); ++column) {
    const std::string_view text{PQgetvalue(result_, row_, column),
                                static_cast<std::size_t>(PQgetlength(result_, row_, column))};
    row.push_back(is_null(column) ? Value{} : Value{text});
  }
}

Lsn ResultRow::lsn(int column) const {
  const auto value = Lsn::parse(text(column));
  if (!value) throw_unexpected_reply();
  return *value;
}

void Result::Clear::operator()(pg_result* result) const { PQclear(result); }

ResultRow Result::end() const { return {result_.get(), PQntuples(result_.get())}; }

Result::Origin Result::origin(int column) const {
  return {PQftable(result_.get(), column), PQftablecol(result_.get(), column)};
}

std::vector<Result::Field> Result::fields() const {
  std::vector<Field> found(PQnfields(result_.get()));
  for (int i = 0; std::cmp_less(i, found.size()); ++i) {
    found[i] = {PQfname(result_.get(), i), PQftype(result_.get(), i), PQfmod(result_.get(), i)};
  }
  return found;
}

std::uint64_t Result::rows_changed() const {
  return parse_integer<std::uint64_t>(PQcmdTuples(result_.get())).value_or(0);
}

bool Result::starts_copy() const {
  const ExecStatusType status = PQresultStatus(result_.get());
  return status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH || status == PGRES_COPY_IN;
}

bool Result::failed() const {
  const ExecStatusType status = PQresultStatus(result_.get());
  return result_ && (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE);
}

void Result::throw_if_failed() const {
  if (!failed()) return;
  const auto field = [this](char code) {
    const char* const value = PQresultErrorField(result_.get(), code);
    return std::string{value != nullptr ? value : ""};
  };
  const std::string sqlstate = field(PG_DIAG_SQLSTATE);
  std::string message = field(PG_DIAG_MESSAGE_PRIMARY);
  if (message.empty()) message = trim(PQresultErrorMessage(result_.get()));
  for (const char code : {PG_DIAG_MESSAGE_DETAIL, PG_DIAG_CONTEXT}) {
    if (const std::string more = field(code); !more.empty()) message += fmt::format(" ({})", more);
  }
  const std::string hint = field(PG_DIAG_MESSAGE_HINT);
  if (sqlstate == kLockNotAvailable) throw LockBusy{fmt::format("PostgreSQL: {}", message)};
  if (!is_transient(sqlstate) && !is_race_with_ddl(sqlstate, message)) {
    throw SqlError{sqlstate,
                   message,
                   fix_for(message, hint),
                   {{field(PG_DIAG_SCHEMA_NAME), field(PG_DIAG_TABLE_NAME)},
                    field(PG_DIAG_COLUMN_NAME),
                    field(PG_DIAG_DATATYPE_NAME),
                    field(PG_DIAG_CONSTRAINT_NAME)}};
  }
  if (!hint.empty()) message += fmt::format(" ({})", hint);
  throw RetryError{fmt::format("PostgreSQL: {}", message)};
}

}  // namespace tidemark::postgres
