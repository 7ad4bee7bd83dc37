#include "fuzz/target.h"
#include "pgwire/copy_text.h"
#include "pgwire/wire_reader.h"
#include "sources/postgres/stream/slot_window.h"

namespace tidemark::fuzz {
namespace {

using Cells = std::vector<std::optional<std::string>>;

std::string copy_line(const Cells& cells) {
  constexpr std::string_view kEscaped = "\b\f\n\r\t\v\\";
  constexpr std::string_view kLetters = "bfnrtv\\";
  std::string line;
  for (const auto& cell : cells) {
    if (&cell != &cells.front()) line += '\t';
    if (!cell) line += "\\N";
    for (const char c : cell.value_or("")) {
      const auto at = kEscaped.find(c);
      line += at == std::string_view::npos ? std::string{c} : std::string{'\\', kLetters[at]};
    }
  }
  return line + '\n';
}

Cells split_line(std::string_view text, std::size_t columns) {
  std::vector<char> line{text.begin(), text.end()};
  std::vector<Value> row(columns);
  postgres::split_copy_row(line, row);
  Cells cells(columns);
  for (std::size_t i = 0; i < columns; ++i) {
    if (row[i].has_text()) cells[i] = row[i].text();
  }
  return cells;
}

void check_round_trip(const Cells& cells) {
  ensure(split_line(copy_line(cells), cells.size()) == cells, "a row reads back the same");
}

void check_binary_row(std::string_view bytes, bool is_first) {
  std::optional<postgres::XLogData> data;
  try {
    data = postgres::decode_window_row(bytes, is_first);
  } catch (const postgres::ProtocolError&) {
    return;
  }
  ensure(!data || bytes.ends_with(data->payload), "a window's row ends with its change");
}

// The same bytes serve as a row's values, and as a text or binary row from the server.
void fuzz_copy(Input input) {
  const std::size_t columns = input.below(8);
  check_binary_row(Input{input}.rest(), columns == 0);
  Cells cells;
  for (Input values = input; !values.empty();) {
    const std::string_view text = values.part();
    cells.push_back(text == "NULL" ? std::nullopt : std::optional<std::string>{text});
  }
  check_round_trip(cells);

  try {
    cells = split_line(input.rest(), columns);
  } catch (const postgres::ProtocolError&) {
    return;
  }
  check_round_trip(cells);
}

}  // namespace

Target copy_target() {
  using namespace std::string_literals;
  const std::string header = "PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0"s;
  const std::string binary_row = "\0\2\0\0\0\10position\0\0\0\6change"s;
  return {"copy",
          fuzz_copy,
          {as_byte(0) + "\n", as_byte(0) + header + binary_row, as_byte(1) + binary_row,
           as_byte(3) + copy_line({"1", std::nullopt, "a\tb\\N\n"}),
           as_byte(1) + as_parts({"", "NULL", "\\N", "\b\f\r\v"})},
          {"\\N", "\\\\", "\\t", "\t", "\n", "NULL"}};
}

}  // namespace tidemark::fuzz
