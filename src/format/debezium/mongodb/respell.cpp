#include "format/debezium/mongodb/respell.h"

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <cmath>
#include <optional>

#include "core/numbers.h"
#include "format/debezium/mongodb/java_text.h"
#include "format/json_members.h"

namespace tidemark::debezium {
namespace {

using NumberKind = NumberType::Kind;

std::string_view inside(std::string_view quoted) { return quoted.substr(1, quoted.size() - 2); }

std::optional<double> parse_double(std::string_view text) {
  double number = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && stop == text.end() ? std::optional{number} : std::nullopt;
}

std::int64_t milliseconds_of(std::string_view instant) {
  using namespace std::chrono;
  const auto part = [&](std::size_t at, std::size_t size) {
    return parse_integer<int>(instant.substr(at, size)).value_or(0);
  };
  const sys_days date{year{part(0, 4)} / part(5, 2) / part(8, 2)};
  const auto time = hours{part(11, 2)} + minutes{part(14, 2)} + seconds{part(17, 2)};
  return (date + time + milliseconds{part(20, 3)}).time_since_epoch().count();
}

// An object that only looks like one of Extended JSON's, as it may after a mask, stays an object.
class Respeller {
 public:
  Respeller(Buffer& out, Spelling spelling, NumberTypes wanted)
      : out_{out},
        is_strict_{spelling == Spelling::Document},
        comma_{spelling == Spelling::UpdatedFields ? ", " : ","},
        wanted_{wanted} {}

  // Gives the types of the numbers that it met.
  NumberTypes run(std::string_view json) {
    for (rest_ = json; !rest_.empty();) {
      const char c = rest_.front();
      if (c == '"') {
        string(take_string(rest_));
      } else if (c == '-' || is_digit(c)) {
        bare_number();
      } else if (!rest_.starts_with(R"({"$)") || !wrapper()) {
        punctuation(c);
        rest_.remove_prefix(1);
      }
    }
    return met_;
  }

 private:
  static std::string_view take_string(std::string_view& text) {
    std::size_t end = 1;
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    const std::string_view quoted = text.substr(0, end + 1);
    text.remove_prefix(quoted.size());
    return quoted;
  }

  // Takes text of this form, in which % is any string, and keeps the strings in `holes_`.
  bool take(std::string_view form) {
    std::string_view text = rest_;
    std::size_t hole = 0;
    for (const char c : form) {
      if (!text.starts_with(c == '%' ? '"' : c)) return false;
      if (c == '%') {
        holes_.at(hole++) = take_string(text);
      } else {
        text.remove_prefix(1);
      }
    }
    rest_ = text;
    return true;
  }

  // Writes text of this form, in which % is the next of `holes_`.
  bool put(std::string_view form) {
    std::size_t hole = 0;
    for (const char c : form) c == '%' ? string(holes_.at(hole++)) : punctuation(c);
    return true;
  }

  void punctuation(char c) {
    if (c == ':') {
      out_.append(": ");
    } else if (c == ',') {
      out_.append(comma_);
    } else if (c > ' ') {
      out_.append(c);
    }
  }

  void string(std::string_view quoted) {
    if (std::ranges::all_of(quoted, [](char c) { return c >= ' ' && c <= '~' && c != '\\'; })) {
      out_.append(quoted);
    } else {
      write_driver_string(out_, unquoted_json(quoted));
    }
  }

  bool wrapper() {
    const std::string_view start = rest_;
    if (convert_wrapper()) return true;
    rest_ = start;
    return false;
  }

  bool convert_wrapper() {
    if (take(R"({"$numberLong":%})")) return int64(inside(holes_[0]));
    if (take(R"({"$numberDouble":%})")) return float64(inside(holes_[0]));
    if (take(R"({"$numberDecimal":%})")) return decimal(inside(holes_[0]));
    if (take(R"({"$date":%})")) return date(inside(holes_[0]));
    if (take(R"({"$date":{"$numberLong":%}})")) return distant_date(inside(holes_[0]));
    if (take(R"({"$binary":{"base64":%,"subType":%}})")) return binary();
    if (take(R"({"$dbPointer":{"$ref":%,"$id":{"$oid":%}}})"))
      return put(R"({"$ref":%,"$id":{"$oid":%}})");
    return is_strict_ && take(R"({"$regularExpression":{"pattern":%,"options":%}})") &&
           put(R"({"$regex":%,"$options":%})");
  }

  void bare_number() {
    const std::string_view text = rest_.substr(0, rest_.find_first_not_of("0123456789+-.eE"));
    rest_.remove_prefix(text.size());
    const bool is_whole = text.find_first_of(".eE") == std::string_view::npos;
    if (is_whole ? !retype(text, {}) : !float64(text)) out_.append(text);
  }

  // Notes a number's type. True if it has written the number as the type that is wanted.
  bool retype(std::string_view text, NumberType type) {
    met_.push(type);
    const NumberType wanted = wanted_.pop();
    if (wanted.kind == NumberKind::ByValue) return false;
    const double nearest = parse_double(text).value_or(0);
    if (wanted.kind != NumberKind::Decimal) {
      write_double(wanted.kind == NumberKind::Double ? nearest : -0.0);
      return true;
    }
    out_.append(R"({"$numberDecimal": ")");
    if (!std::isfinite(nearest)) {
      out_.append(text);
    } else {
      // A double's shortest digits are not its value, which has at most 767.
      const bool is_double = type.kind == NumberKind::Double;
      write_driver_decimal(out_, is_double ? fmt::format("{:.766e}", nearest) : text,
                           wanted.exponent);
    }
    out_.append(R"("})");
    return true;
  }

  void write_double(double number) {
    const bool is_wrapped = !is_strict_ && !std::isfinite(number);
    if (is_wrapped) out_.append(R"({"$numberDouble": ")");
    write_driver_double(out_, number);
    if (is_wrapped) out_.append(R"("})");
  }

  bool int64(std::string_view text) {
    if (!parse_integer<std::int64_t>(text)) return false;
    if (retype(text, {})) return true;
    if (is_strict_) return put(R"({"$numberLong":%})");
    out_.append(text);
    return true;
  }

  bool float64(std::string_view text) {
    const std::optional<double> number = parse_double(text);
    if (!number) return false;
    const bool is_negative_zero = *number == 0 && std::signbit(*number);
    if (!retype(text, {is_negative_zero ? NumberKind::NegativeZero : NumberKind::Double}))
      write_double(*number);
    return true;
  }

  bool decimal(std::string_view text) {
    return retype(text, {NumberKind::Decimal, last_digits_exponent(text)}) ||
           put(R"({"$numberDecimal":%})");
  }

  bool date(std::string_view instant) {
    if (!has_shape(instant, "0000-00-00T00:00:00.000Z")) return false;
    out_.append(R"({"$date": )");
    if (is_strict_) {
      out_.append_number(milliseconds_of(instant));
    } else {
      // Java leaves out the zeros that end a fraction.
      instant = instant.substr(0, instant.find_last_not_of("0Z") + 1);
      if (instant.ends_with('.')) instant.remove_suffix(1);
      out_.append(fmt::format(R"("{}Z")", instant));
    }
    out_.append('}');
    return true;
  }

  bool distant_date(std::string_view milliseconds) {
    if (!parse_integer<std::int64_t>(milliseconds)) return false;
    if (!is_strict_) return put(R"({"$date":{"$numberLong":%}})");
    out_.append(fmt::format(R"({{"$date": {}}})", milliseconds));
    return true;
  }

  bool binary() {
    const auto subtype = parse_integer<std::uint8_t>(inside(holes_[1]), 16);
    if (!subtype) return false;
    const std::string in_capitals = fmt::format(R"("{:02X}")", *subtype);
    holes_[1] = in_capitals;
    return put(is_strict_ ? R"({"$binary":%,"$type":%})"
                          : R"({"$binary":{"base64":%,"subType":%}})");
  }

  Buffer& out_;
  bool is_strict_;
  std::string_view comma_;
  NumberTypes wanted_;
  NumberTypes met_;
  std::string_view rest_;
  std::array<std::string_view, 2> holes_;
};

}  // namespace

NumberTypes NumberTypes::of(std::string_view json) {
  Buffer unused;
  return NumberTypes{Respeller{unused, Spelling::Key, {}}.run(json).bits()};
}

void respell(Buffer& out, std::string_view json, Spelling spelling, NumberTypes types) {
  Respeller{out, spelling, types}.run(json);
}

}  // namespace tidemark::debezium
