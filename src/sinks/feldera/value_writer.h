#pragma once

#include <stdexcept>
#include <string_view>

#include "core/schema.h"
#include "format/buffer.h"
#include "sinks/feldera/program.h"

namespace tidemark::feldera {

// A value that its Feldera column cannot hold. The message describes the value, as in "has more
// than 2 decimal places", and never quotes it.
class Unholdable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// NaN, an infinite number, or an infinite date.
class Nonfinite : public Unholdable {
 public:
  Nonfinite() : Unholdable{"is NaN or infinite"} {}
};

// A DOUBLE in a key that Feldera would read as its neighbour, which may be another row's key.
class InexactKey : public Unholdable {
 public:
  InexactKey() : Unholdable{"has no spelling that Feldera reads exactly, which a key needs"} {}
};

// Spells values as ingress wants them for one target type, and refuses any that it would alter.
class ValueWriter {
 public:
  // The types must fit (see type_fit.h), and must outlive the writer.
  ValueWriter(const Type& source, const SqlType& target, bool nonfinite_as_null, bool in_key);

  // Throws Unholdable and MalformedValue.
  void write(Buffer& out, std::string_view text) const;
  void write_null(Buffer& out) const;

 private:
  using Write = void (*)(const ValueWriter&, Buffer&, std::string_view);

  static Write choose(const Type& source, const SqlType& target);
  void write_double_value(Buffer& out, std::string_view text) const;
  void write_array(Buffer& out, std::string_view text) const;

  const Type& source_;
  const SqlType& target_;
  bool nonfinite_as_null_;
  bool in_key_;
  bool may_be_nonfinite_;
  Write write_;
};

}  // namespace tidemark::feldera
