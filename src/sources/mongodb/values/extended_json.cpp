#include "sources/mongodb/values/extended_json.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/bad_bytes.h"
#include "core/error.h"
#include "core/text.h"
#include "format/json_text.h"
#include "format/temporal.h"

namespace tidemark::mongodb {
namespace {

// The start of the year 10000.
constexpr std::int64_t kEndOfIsoDates = 253'402'300'800'000;

// A parser takes an object with one of these members for another type, or refuses it. The members
// of a DBRef and a query's operators, `$regex` among them, are not such names.
bool names_a_type(std::string_view name) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"$binary", "$code", "$date", "$dbPointer", "$maxKey", "$minKey", "$numberDecimal",
       "$numberDouble", "$numberInt", "$numberLong", "$oid", "$regularExpression", "$symbol",
       "$timestamp", "$undefined", "$uuid"});
  return name.starts_with('$') && std::ranges::find(kNames, name) != kNames.end();
}

// Extended JSON cannot escape such a name, so the object gains a member named by a marked `$`,
// which makes a bad row of it. The stored member keeps its name, for the rules that hide it by
// path.
void mark_type_name(std::string_view name, Buffer& out) {
  out.append(fmt::format(R"(,"{}x24":"{}")", kBadByteMark, name));
}

void write_wrapped(std::string_view wrapper, std::string_view text, Buffer& out) {
  out.append(R"({")");
  out.append(wrapper);
  out.append(R"(":)");
  write_json_string(out, text);
  out.append('}');
}

void write_int64(std::int64_t number, Buffer& out) {
  out.append(R"({"$numberLong":")");
  out.append_number(number);
  out.append(R"("})");
}

// A bare double has a fraction and no exponent, so PostgreSQL's jsonb keeps it as it is written.
// That would turn -0.0 into 0.0, and 1e+18 into an integer.
void write_double(double number, Buffer& out) {
  std::array<char, 32> digits{};
  std::string_view text{digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr};
  if (std::isnan(number)) {
    text = "NaN";
  } else if (std::isinf(number)) {
    text = number > 0 ? "Infinity" : "-Infinity";
  } else if (number == 0 && std::signbit(number)) {
    text = "-0.0";
  } else if (number == 0 || (std::abs(number) >= 1e-9 && std::abs(number) < 1e15)) {
    out.append({digits.data(),
                std::to_chars(digits.begin(), digits.end(), number, std::chars_format::fixed).ptr});
    if (number == std::trunc(number)) out.append(".0");
    return;
  }
  write_wrapped("$numberDouble", text, out);
}

void write_date(std::int64_t milliseconds, Buffer& out) {
  out.append(R"({"$date":)");
  if (milliseconds < 0 || milliseconds >= kEndOfIsoDates) {
    write_int64(milliseconds, out);
  } else {
    out.append('"');
    write_iso_instant(out, Timestamp{std::chrono::milliseconds{milliseconds}});
    out.shrink_to(out.size() - std::string_view{"000Z"}.size());
    out.append(R"(Z")");
  }
  out.append('}');
}

void write_object_id(const bson_oid_t* id, Buffer& out) {
  std::array<char, 25> digits{};
  bson_oid_to_string(id, digits.data());
  write_wrapped("$oid", {digits.data(), 24}, out);
}

void write_decimal(const Element& value, Buffer& out) {
  bson_decimal128_t decimal{};
  std::array<char, BSON_DECIMAL128_STRING> text{};
  bson_iter_decimal128(value.get(), &decimal);
  bson_decimal128_to_string(&decimal, text.data());
  write_wrapped("$numberDecimal", text.data(), out);
}

void write_binary(const Element& value, Buffer& out) {
  bson_subtype_t subtype{};
  bson_iter_binary(value.get(), &subtype, nullptr, nullptr);
  out.append(R"({"$binary":{"base64":")");
  write_base64(out, value.text());
  out.append(fmt::format(R"(","subType":"{:02x}"}}}})", static_cast<unsigned>(subtype)));
}

void write_regex(const Element& value, Buffer& out) {
  const char* options = nullptr;
  const char* const pattern = bson_iter_regex(value.get(), &options);
  out.append(fmt::format(R"({{"$regularExpression":{{"pattern":{},"options":{}}}}})",
                         json_string(pattern), json_string(options)));
}

void write_db_pointer(const Element& value, Buffer& out) {
  std::uint32_t size = 0;
  const char* collection = nullptr;
  const bson_oid_t* id = nullptr;
  bson_iter_dbpointer(value.get(), &size, &collection, &id);
  out.append(fmt::format(R"({{"$dbPointer":{{"$ref":{},"$id":)", json_string({collection, size})));
  write_object_id(id, out);
  out.append("}}");
}

void write_code(const Element& value, Buffer& out) {
  std::uint32_t size = 0;
  if (value.type() == BSON_TYPE_CODE) {
    const char* const code = bson_iter_code(value.get(), &size);
    write_wrapped("$code", {code, size}, out);
    return;
  }
  std::uint32_t scope_size = 0;
  const std::uint8_t* scope = nullptr;
  const char* const code = bson_iter_codewscope(value.get(), &size, &scope_size, &scope);
  out.append(fmt::format(R"({{"$code":{},"$scope":)", json_string({code, size})));
  write_extended_json(Document{{reinterpret_cast<const char*>(scope), scope_size}}, out);
  out.append('}');
}

void write_array(Document array, Buffer& out) {
  char before = '[';
  array.for_each([&](const Element& item) {
    out.append(std::exchange(before, ','));
    write_extended_json(item, out);
  });
  out.append(before == '[' ? "[]" : "]");
}

}  // namespace

void mark_bad_text(Buffer& out, std::size_t start) {
  const std::string_view text = out.view().substr(start);
  const auto bits = std::reduce(text.begin(), text.end(), char{}, std::bit_or<char>{});
  if (static_cast<unsigned char>(bits) < 0x80 || as_utf8(text) == text) return;
  const std::string marked = mark_bad_bytes(text);
  out.shrink_to(start);
  out.append(marked);
}

void write_extended_json(Document document, Buffer& out) {
  char before = '{';
  document.for_each([&](const Element& member) {
    out.append(std::exchange(before, ','));
    const std::string_view name = member.name();
    write_json_string(out, name);
    out.append(':');
    write_extended_json(member, out);
    if (names_a_type(name)) mark_type_name(name, out);
  });
  out.append(before == '{' ? "{}" : "}");
}

void write_extended_json(const Element& value, Buffer& out) {
  switch (value.type()) {
    case BSON_TYPE_UTF8: write_json_string(out, value.text()); break;
    case BSON_TYPE_INT32: out.append_number(value.integer()); break;
    case BSON_TYPE_INT64: write_int64(value.integer(), out); break;
    case BSON_TYPE_DOUBLE: write_double(bson_iter_double(value.get()), out); break;
    case BSON_TYPE_DECIMAL128: write_decimal(value, out); break;
    case BSON_TYPE_BOOL: out.append(value.is_true() ? "true" : "false"); break;
    case BSON_TYPE_NULL: out.append("null"); break;
    case BSON_TYPE_DOCUMENT: write_extended_json(value.document(), out); break;
    case BSON_TYPE_ARRAY: write_array(value.document(), out); break;
    case BSON_TYPE_OID: write_object_id(bson_iter_oid(value.get()), out); break;
    case BSON_TYPE_DATE_TIME: write_date(value.milliseconds(), out); break;
    case BSON_TYPE_BINARY: write_binary(value, out); break;
    case BSON_TYPE_REGEX: write_regex(value, out); break;
    case BSON_TYPE_DBPOINTER: write_db_pointer(value, out); break;
    case BSON_TYPE_CODE:
    case BSON_TYPE_CODEWSCOPE: write_code(value, out); break;
    case BSON_TYPE_SYMBOL: write_wrapped("$symbol", value.text(), out); break;
    case BSON_TYPE_TIMESTAMP:
      out.append(fmt::format(R"({{"$timestamp":{{"t":{},"i":{}}}}})",
                             value.cluster_time().seconds(),
                             static_cast<std::uint32_t>(value.cluster_time().bits)));
      break;
    case BSON_TYPE_UNDEFINED: out.append(R"({"$undefined":true})"); break;
    case BSON_TYPE_MINKEY: out.append(R"({"$minKey":1})"); break;
    case BSON_TYPE_MAXKEY: out.append(R"({"$maxKey":1})"); break;
    case BSON_TYPE_EOD: broken_invariant("a value exists");
  }
}

}  // namespace tidemark::mongodb
