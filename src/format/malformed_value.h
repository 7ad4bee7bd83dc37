#pragma once

#include <stdexcept>

namespace tidemark {

// The text is not what the server prints for the column's type. Holds what was expected and never
// the value; whoever knows the table and column turns it into a StopError.
class MalformedValue : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tidemark
