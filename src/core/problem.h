#pragma once

#include <functional>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

namespace tidemark {

// Something that a person should change, and how.
struct Problem {
  std::string cause;
  std::string fix;
  // Problems that are made at one place in the code are of one kind.
  std::source_location kind = std::source_location::current();
};

// Throws one StopError that lists the problems, if there are any.
void refuse(const std::vector<Problem>& problems);
// Runs `step`, and turns a StopError or a RetryError that it throws into a Problem.
std::optional<Problem> problem_in(const std::function<void()>& step);
// Appends to `list` the problems whose cause is not in it yet.
void add_new(std::vector<Problem> more, std::vector<Problem>& list);

}  // namespace tidemark
