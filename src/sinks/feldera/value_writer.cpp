#include "sinks/feldera/value_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "format/array_reader.h"
#include "format/bytea.h"
#include "format/json_text.h"
#include "format/json_values.h"
#include "sinks/feldera/doubles.h"

namespace tidemark::feldera {
namespace {

Digits digits_of(std::string_view number) {
  const std::string_view whole = number.substr(0, number.find('.'));
  const std::string_view fraction = number.substr(std::min(whole.size() + 1, number.size()));
  return {static_cast<int>(whole.size() - std::min(whole.find_first_not_of("-0"), whole.size())),
          static_cast<int>(fraction.find_last_not_of('0') + 1)};
}

bool is_nonfinite(std::string_view text) { return text == "NaN" || text.ends_with("nfinity"); }

void write_bytes(Buffer& out, std::string_view text) {
  out.append('[');
  bool first = true;
  for_each_bytea_piece(text, [&](std::string_view bytes) {
    for (const char byte : bytes) {
      if (!first) out.append(',');
      first = false;
      out.append_number(static_cast<unsigned char>(byte));
    }
  });
  out.append(']');
}

void require_four_digit_year(std::string_view date) {
  if (date.ends_with("BC") || date.find('-') != 4)
    throw Unholdable{"is outside the years 1 to 9999"};
}

}  // namespace

ValueWriter::ValueWriter(const Type& source, const SqlType& target, bool nonfinite_as_null,
                         bool in_key)
    : source_{source},
      target_{target},
      nonfinite_as_null_{nonfinite_as_null},
      in_key_{in_key},
      may_be_nonfinite_{!target.is_string() && target.name != "VARIANT" && !target.component},
      write_{choose(source, target)} {}

void ValueWriter::write(Buffer& out, std::string_view text) const {
  if (!may_be_nonfinite_ || !is_nonfinite(text)) {
    write_(*this, out, text);
  } else if (nonfinite_as_null_ && target_.nullable) {
    out.append("null");
  } else {
    throw Nonfinite{};
  }
}

void ValueWriter::write_null(Buffer& out) const {
  if (!target_.nullable) throw Unholdable{"holds a NULL where Feldera has NOT NULL"};
  out.append("null");
}

ValueWriter::Write ValueWriter::choose(const Type& source, const SqlType& target) {
  using Self = const ValueWriter&;
  using Text = std::string_view;
  static constexpr Write kNative = [](Self self, Buffer& out, Text text) {
    json_value_writer(self.source_.kind)(out, text, self.source_);
  };
  if (target.component) {
    return [](Self self, Buffer& out, Text text) { self.write_array(out, text); };
  }
  if (target.is_binary()) return [](Self, Buffer& out, Text text) { write_bytes(out, text); };
  if (target.is_string()) {
    // The others are strings in the event format too, and keep that spelling.
    constexpr std::array kUnquoted{TypeKind::Bool, TypeKind::Integer, TypeKind::Float,
                                   TypeKind::Json, TypeKind::Array};
    if (std::ranges::count(kUnquoted, source.kind) == 0) return kNative;
    return [](Self, Buffer& out, Text text) { write_json_string(out, text); };
  }
  if (target.name == "DOUBLE") {
    return [](Self self, Buffer& out, Text text) { self.write_double_value(out, text); };
  }
  if (target.name == "REAL") return [](Self, Buffer& out, Text text) { write_real(out, text); };
  if (target.name == "DECIMAL") {
    return [](Self self, Buffer& out, Text text) {
      if (!self.target_.holds(digits_of(text))) {
        throw Unholdable{fmt::format("has more digits than {}", self.target_.text())};
      }
      write_json_string(out, text);
    };
  }
  if (target.name == "TIME") {
    return [](Self self, Buffer& out, Text text) {
      if (text.starts_with("24")) throw Unholdable{"is 24:00:00"};
      kNative(self, out, text);
    };
  }
  if (target.name == "DATE" || target.name.starts_with("TIMESTAMP")) {
    return [](Self self, Buffer& out, Text text) {
      require_four_digit_year(text);
      kNative(self, out, text);
    };
  }
  if (target.name.starts_with('U') && source.kind == TypeKind::Integer) {
    return [](Self self, Buffer& out, Text text) {
      if (text.starts_with('-')) throw Unholdable{"is negative"};
      kNative(self, out, text);
    };
  }
  return kNative;
}

void ValueWriter::write_double_value(Buffer& out, std::string_view text) const {
  if (!write_double(out, text) && in_key_) throw InexactKey{};
}

void ValueWriter::write_array(Buffer& out, std::string_view text) const {
  using Token = ArrayReader::Token;
  const auto wrong_depth = [] {
    return Unholdable{"has another number of dimensions than Feldera's type"};
  };
  // The type of what stands at each open level.
  std::vector<const SqlType*> levels{&target_};
  std::optional<ValueWriter> element;
  ArrayReader reader{text, source_.delimiter};
  for (Token token = reader.next(); token != Token::End; token = reader.next()) {
    const SqlType& here = *levels.back();
    if (token == Token::Open) {
      if (!here.component) throw wrong_depth();
      levels.push_back(here.component.get());
      out.append('[');
    } else if (token == Token::Close) {
      levels.pop_back();
      out.append(']');
    } else if (token == Token::Separator) {
      out.append(',');
    } else {
      if (here.component && !source_.element->element) throw wrong_depth();
      if (!element) element.emplace(*source_.element, here, nonfinite_as_null_, in_key_);
      token == Token::Null ? element->write_null(out) : element->write(out, reader.element());
    }
  }
}

}  // namespace tidemark::feldera
