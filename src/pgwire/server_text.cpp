#include "pgwire/server_text.h"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "core/bad_bytes.h"
#include "core/error.h"
#include "core/text.h"

namespace tidemark::postgres {
namespace {

struct CodePage {
  std::string_view server_name;
  const char* iconv_name;
};

// In every other server encoding, all text that the server accepts has a UTF-8 form.
constexpr std::array kCodePagesWithHoles{
    CodePage{"SQL_ASCII", nullptr},       CodePage{"WIN1250", "CP1250"},
    CodePage{"WIN1251", "CP1251"},        CodePage{"WIN1252", "CP1252"},
    CodePage{"WIN1253", "CP1253"},        CodePage{"WIN1254", "CP1254"},
    CodePage{"WIN1255", "CP1255"},        CodePage{"WIN1257", "CP1257"},
    CodePage{"WIN1258", "CP1258"},        CodePage{"WIN874", "CP874"},
    CodePage{"LATIN3", "ISO-8859-3"},     CodePage{"ISO_8859_6", "ISO-8859-6"},
    CodePage{"ISO_8859_7", "ISO-8859-7"}, CodePage{"ISO_8859_8", "ISO-8859-8"},
    CodePage{"EUC_JP", "EUC-JP-MS"},      CodePage{"EUC_JIS_2004", "EUC-JISX0213"},
    CodePage{"EUC_CN", "EUC-CN"},         CodePage{"EUC_KR", "EUC-KR"},
    CodePage{"EUC_TW", "EUC-TW"}};

const CodePage* code_page_of(std::string_view encoding) {
  const auto* const found =
      std::ranges::find(kCodePagesWithHoles, encoding, &CodePage::server_name);
  return found == kCodePagesWithHoles.end() ? nullptr : found;
}

void add_bad_byte(char byte, std::string& out) {
  out += fmt::format("{}x{}", kBadByteMark, hex({&byte, 1}));
}

}  // namespace

void ServerText::Close::operator()(void* converter) const { iconv_close(converter); }

bool ServerText::needs_conversion_here(std::string_view encoding) {
  return code_page_of(encoding) != nullptr;
}

ServerText::ServerText(std::string_view encoding) : is_bytewise_{!encoding.starts_with("EUC")} {
  const CodePage* const page = code_page_of(encoding);
  if (page == nullptr) broken_invariant("only a code page with holes is converted here");
  if (page->iconv_name == nullptr) return;
  void* const converter = iconv_open("UTF-8", page->iconv_name);
  if (std::bit_cast<std::intptr_t>(converter) == -1) {
    throw StopError{fmt::format("the C library cannot convert from {}", page->iconv_name),
                    "install its iconv modules"};
  }
  converter_.reset(converter);
}

std::string ServerText::from_code_page(std::string_view text) {
  std::string input{text};
  std::string out;
  std::array<char, 1024> piece{};
  for (char* next = input.data(); next < input.data() + input.size();) {
    const char* const start = next;
    std::size_t left = is_bytewise_ ? 1 : input.size() - (next - input.data());
    char* end = piece.data();
    // The rest is kept for what the second call flushes.
    std::size_t room = piece.size() / 2;
    iconv(converter_.get(), &next, &left, &end, &room);
    room = piece.size() / 2;
    iconv(converter_.get(), nullptr, nullptr, &end, &room);
    out.append(piece.data(), end);
    if (next == start) add_bad_byte(*next++, out);
  }
  return out;
}

void ServerText::convert(std::string_view& text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return;
  text = converted_.emplace_back(converter_ ? from_code_page(text) : mark_bad_bytes(text));
}

void ServerText::convert(std::span<Value> row) {
  for (Value& value : row) {
    if (!value.has_text()) continue;
    std::string_view text = value.text();
    convert(text);
    value = Value{text};
  }
}

}  // namespace tidemark::postgres
