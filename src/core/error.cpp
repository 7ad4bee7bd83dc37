#include "core/error.h"

#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>

namespace tidemark {
namespace {

constexpr std::string_view kFixLead = ". Fix: ";
constexpr std::string_view kGapLead = "gap in the change stream: ";

// A cause may end in a server's own sentence.
std::string_view without_full_stop(std::string_view cause) {
  if (cause.ends_with('.') && !cause.ends_with("..")) cause.remove_suffix(1);
  return cause;
}

}  // namespace

PassingRefusal::PassingRefusal(std::string_view cause, std::string_view fix)
    : RetryError{StopError{cause, fix}.what()}, mistake_{cause, fix} {}

StopError::StopError(std::string_view cause, std::string_view fix)
    : std::runtime_error{fmt::format("{}{}{}", without_full_stop(cause), kFixLead, fix)},
      cause_length_{without_full_stop(cause).size()} {}

std::string_view StopError::fix() const { return what() + cause_length_ + kFixLead.size(); }

UnusableChange::UnusableChange(const TableName& table, std::string_view explanation)
    : RowRefused{fmt::format("{}{}", kGapLead, explanation),
                 R"(set on_gap = "reload" under [source] to pass over such changes and send their )"
                 "table's rows again"},
      table_{std::make_shared<TableName>(table)} {}

std::string_view UnusableChange::explanation() const { return cause().substr(kGapLead.size()); }

GapError::GapError(std::string_view explanation)
    : StopError{fmt::format("{}{}", kGapLead, explanation),
                "set on_gap = \"reload\" under [source] to begin anew and load every table "
                "again, or run `tidemark drop` and start afresh"} {}

std::string_view GapError::explanation() const { return cause().substr(kGapLead.size()); }

void broken_invariant(const char* what) {
  fmt::print(stderr, "tidemark: bug: expected that {}\n", what);
  std::abort();
}

}  // namespace tidemark
