#include "sinks/search/index_name.h"

#include <fmt/core.h>

#include <filesystem>
#include <locale>

#include "core/text.h"
#include "format/json_text.h"
#include "net/http_client.h"

namespace tidemark::search {
namespace {

// The server refuses a capital of any alphabet.
std::string lower_case(std::string_view text) {
  static const std::locale unicode{"C.UTF-8"};
  // A path is the standard library's way between UTF-8 and code points.
  std::u32string letters = std::filesystem::path{as_utf8(text)}.u32string();
  for (char32_t& letter : letters)
    letter = static_cast<char32_t>(std::tolower(static_cast<wchar_t>(letter), unicode));
  return std::filesystem::path{letters}.string();
}

bool is_index_name(std::string_view name) {
  return !name.empty() && name.size() <= 255 && net::is_header_value(name) &&
         name.find_first_of(R"(\/*?"<>|,#: )") == std::string_view::npos &&
         name.find_first_of("-_+.") != 0;
}

}  // namespace

std::string index_name(const TextTemplate& form, const SinkTable& table,
                       const std::string& database) {
  const TableName& source = table.shape->name;
  std::string name = lower_case(form.fill([&](std::size_t i) {
    const std::string& wanted = form.names()[i];
    if (wanted == "table") return table.name().table;
    return wanted == "schema" ? source.schema : database;
  }));
  if (is_index_name(name)) return name;
  throw UsageError{
      fmt::format("{} is not a valid name for the index of {}", json_string(name), source.text()),
      R"(in the sink's rename or index, choose one without a space or any of \/*?"<>|,#: that )"
      "starts with a letter or a digit"};
}

}  // namespace tidemark::search
