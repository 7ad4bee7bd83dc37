#include "core/problem.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "core/error.h"
#include "core/text.h"

namespace tidemark {

void refuse(const std::vector<Problem>& problems) {
  if (problems.empty()) return;
  constexpr std::size_t kMostShown = 20;
  std::vector<std::string> causes;
  std::vector<std::string> fixes;
  for (const Problem& problem : std::span{problems}.first(std::min(problems.size(), kMostShown))) {
    causes.push_back(problem.cause);
    fixes.push_back(problem.fix);
  }
  if (problems.size() > kMostShown) {
    causes.push_back(fmt::format("and {} more", problems.size() - kMostShown));
  }
  throw StopError{join(causes, "; "), join(fixes, " And: ")};
}

std::optional<Problem> problem_in(const std::function<void()>& step) {
  try {
    step();
    return std::nullopt;
  } catch (const StopError& error) {
    return Problem{std::string{error.cause()}, std::string{error.fix()}};
  } catch (const PassingRefusal& refusal) {
    const StopError& error = refusal.as_mistake();
    return Problem{std::string{error.cause()}, std::string{error.fix()}};
  } catch (const RetryError& error) {
    return Problem{error.what(), "start that server, or correct its address in the config"};
  }
}

void add_new(std::vector<Problem> more, std::vector<Problem>& list) {
  for (Problem& problem : more) {
    if (std::ranges::count(list, problem.cause, &Problem::cause) == 0)
      list.push_back(std::move(problem));
  }
}

}  // namespace tidemark
