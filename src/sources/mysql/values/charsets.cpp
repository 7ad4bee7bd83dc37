#include "sources/mysql/values/charsets.h"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <array>

#include "core/bad_bytes.h"
#include "core/numbers.h"
#include "core/text.h"
#include "sources/mysql/client/bytes.h"

namespace tidemark::mysql {
namespace {

void mark_bad_byte(std::string_view& text, Buffer& out) {
  out.append(kBadByteMark);
  out.append('x' + hex(text.substr(0, 1)));
  text.remove_prefix(1);
}

// The server has checked it, but lets surrogates in.
class Utf8 final : public Charset {
 public:
  [[nodiscard]] bool passes(std::string_view text) const override {
    return find_surrogate(text) == std::string_view::npos;
  }

  void convert(std::string_view text, Buffer& out) const override {
    for (auto at = find_surrogate(text); at != std::string_view::npos; at = find_surrogate(text)) {
      out.append(text.substr(0, at));
      text.remove_prefix(at);
      for (int i = 0; i < 3 && !text.empty(); ++i) mark_bad_byte(text, out);
    }
    out.append(text);
  }

 private:
  static std::size_t find_surrogate(std::string_view text) {
    auto at = text.find('\xED');
    while (at != std::string_view::npos &&
           (at + 1 == text.size() || static_cast<unsigned char>(text[at + 1]) < 0xA0))
      at = text.find('\xED', at + 1);
    return at;
  }
};

class ByIconv final : public Charset {
 public:
  ByIconv(const char* name, std::size_t unit) : name_{name}, unit_{unit} {}

  [[nodiscard]] bool passes(std::string_view text) const override { return text.empty(); }

  void convert(std::string_view text, Buffer& out) const override {
    thread_local std::map<const char*, std::shared_ptr<void>> converters;
    std::shared_ptr<void>& converter = converters[name_];
    if (!converter) converter = open();
    while (!text.empty()) {
      char* next = const_cast<char*>(text.data());
      std::size_t left = text.size();
      std::size_t room = 2 * left;
      char* end = out.reserve(room);
      iconv(converter.get(), &next, &left, &end, &room);
      out.advance_to(end);
      text.remove_prefix(text.size() - left);
      for (std::size_t i = 0; i < unit_ && !text.empty(); ++i) mark_bad_byte(text, out);
    }
  }

 private:
  [[nodiscard]] std::shared_ptr<void> open() const {
    iconv_t converter = iconv_open("UTF-8", name_);
    if (reinterpret_cast<std::intptr_t>(converter) == -1)
      throw StopError{fmt::format("iconv does not know {}", name_),
                      "install the C library's conversion modules"};
    return {converter, iconv_close};
  }

  const char* name_;
  std::size_t unit_;
};

class ByTable final : public Charset {
 public:
  explicit ByTable(Charsets::Characters characters) : longer_{std::move(characters)} {
    for (std::uint32_t byte = 0; byte < single_.size(); ++byte) {
      if (auto found = longer_.extract(byte)) single_.at(byte) = std::move(found.mapped());
      if (byte < 0x80)
        keeps_ascii_ = keeps_ascii_ && single_.at(byte) == std::string(1, static_cast<char>(byte));
    }
  }

  [[nodiscard]] bool passes(std::string_view text) const override {
    return keeps_ascii_ &&
           std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
  }

  void convert(std::string_view text, Buffer& out) const override {
    while (!text.empty()) {
      const std::string* character = &single_.at(static_cast<unsigned char>(text.front()));
      std::size_t size = 1;
      while (character->empty() && size < std::min<std::size_t>(3, text.size())) {
        const auto found = longer_.find(static_cast<std::uint32_t>(Bytes{text}.big_endian(++size)));
        if (found != longer_.end()) character = &found->second;
      }
      if (character->empty()) {
        mark_bad_byte(text, out);
      } else {
        out.append(*character);
        text.remove_prefix(size);
      }
    }
  }

 private:
  Charsets::Characters longer_;
  std::array<std::string, 256> single_;
  bool keeps_ascii_ = true;
};

// A character of several bytes starts above ASCII, and one of three starts with 0x8F. The server
// gives a question mark or a null for what is none.
Charsets::Characters ask_for_characters(const Endpoint& endpoint, const Charsets::Collation& set) {
  std::string codes = "SELECT n FROM byte";
  if (set.width > 1) codes += " UNION ALL SELECT n FROM pair";
  if (set.width > 2) codes += " UNION ALL SELECT 0x8F0000 + n FROM pair";
  // MySQL loses the character set of CHAR(n USING ...) in a derived table.
  const std::string character = fmt::format("CONVERT(CHAR(n) USING {})", backquoted(set.charset));
  Charsets::Characters characters;
  Connection{endpoint, {}}.each(
      fmt::format(
          "WITH RECURSIVE byte (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM byte WHERE n < 255),"
          " pair (n) AS (SELECT 256 * a.n + b.n FROM byte a, byte b WHERE a.n > 127),"
          " tried (n, c) AS (SELECT n, CONVERT({0} USING utf8mb4) FROM ({1}) AS code)"
          " SELECT n, c FROM tried WHERE CHAR_LENGTH(c) = 1 AND (n = 63 OR HEX(c) <> '3F')"
          " AND LENGTH({0}) = LENGTH(CHAR(n))",
          character, codes),
      [&](Row row) {
        characters[parse_integer<std::uint32_t>(row[0].text()).value_or(0)] = row[1].text();
      });
  return characters;
}

}  // namespace

std::string Charset::converted(std::string_view text) const {
  Buffer out;
  convert(text, out);
  return std::string{out.view()};
}

std::shared_ptr<Charsets> Charsets::of_server(Connection& sql, const Endpoint& endpoint) {
  std::map<unsigned, Collation> collations;
  for (const auto& row : sql.query(
           fmt::format("SELECT ID, CHARACTER_SET_NAME, MAXLEN FROM information_schema.{} JOIN "
                       "information_schema.CHARACTER_SETS"
                       " USING (CHARACTER_SET_NAME)",
                       sql.is_mariadb() ? "COLLATION_CHARACTER_SET_APPLICABILITY" : "COLLATIONS")))
    collations[parse_integer<unsigned>(row[0]).value_or(0)] = {
        row[1], parse_integer<unsigned>(row[2]).value_or(1)};
  return std::make_shared<Charsets>(std::move(collations),
                                    std::bind_front(ask_for_characters, endpoint));
}

const Charsets::Collation& Charsets::collation(unsigned id) const {
  const auto found = collations_.find(id);
  if (found == collations_.end())
    throw UnreadableEvent{fmt::format("the server has no collation {}", id)};
  return found->second;
}

const Charset& Charsets::named(const std::string& name) {
  static const std::map<std::string, std::pair<const char*, std::size_t>> for_iconv{
      {"ucs2", {"UCS-2BE", 2}},
      {"utf16", {"UTF-16BE", 2}},
      {"utf16le", {"UTF-16LE", 2}},
      {"utf32", {"UTF-32BE", 4}},
      {"gb18030", {"GB18030", 1}}};
  const std::scoped_lock lock{mutex_};
  std::unique_ptr<Charset>& charset = made_[name];
  if (charset) return *charset;
  const auto known =
      std::ranges::find(collations_, name, [](const auto& entry) { return entry.second.charset; });
  if (const auto found = for_iconv.find(name); found != for_iconv.end()) {
    charset = std::make_unique<ByIconv>(found->second.first, found->second.second);
  } else if (name.starts_with("utf8") || name == "binary" || known == collations_.end()) {
    charset = std::make_unique<Utf8>();
  } else {
    charset = std::make_unique<ByTable>(ask_(known->second));
  }
  return *charset;
}

}  // namespace tidemark::mysql
