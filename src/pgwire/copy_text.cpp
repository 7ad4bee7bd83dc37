#include "pgwire/copy_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "core/units.h"
#include "pgwire/server_text.h"
#include "pgwire/wire_reader.h"

namespace tidemark::postgres {
namespace {

// Short enough that the server does not fill even a Unix socket meanwhile.
constexpr std::chrono::microseconds kPauseWhenDrained{400};

// COPY TO writes no octal or hex escapes.
char unescaped(char c) {
  switch (c) {
    case 'b': return '\b';
    case 'f': return '\f';
    case 'n': return '\n';
    case 'r': return '\r';
    case 't': return '\t';
    case 'v': return '\v';
    case '\\': return '\\';
    default: throw ProtocolError{"a COPY row has an unknown escape"};
  }
}

Value unescape(std::span<char> field) {
  if (std::string_view{field.data(), field.size()} == "\\N") return Value{Value::Kind::Null};
  std::size_t size = 0;
  for (std::size_t at = 0; at < field.size(); ++at) {
    char c = field[at];
    if (c == '\\') c = unescaped(++at < field.size() ? field[at] : '\0');
    field[size++] = c;
  }
  return Value{std::string_view{field.data(), size}};
}

}  // namespace

void split_copy_row(std::span<char> line, std::span<Value> row) {
  std::string_view text{line.data(), line.size()};
  if (!text.ends_with('\n')) throw ProtocolError{"a COPY row lacks its line end"};
  text.remove_suffix(1);
  if (row.empty() && text.empty()) return;

  std::size_t start = 0;
  std::size_t backslash = text.find('\\');
  for (Value& value : row) {
    if (start > text.size()) throw ProtocolError{"a COPY row has too few columns"};
    const std::size_t end = std::min(text.find('\t', start), text.size());
    if (backslash < end) {
      value = unescape(line.subspan(start, end - start));
      backslash = text.find('\\', end);
    } else {
      value = Value{text.substr(start, end - start)};
    }
    start = end + 1;
  }
  if (start <= text.size()) throw ProtocolError{"a COPY row has too many columns"};
}

void read_copy_rows(Connection& sql, std::size_t columns, const std::function<void(Row)>& on_row) {
  std::vector<Value> row(columns);
  std::optional<Instant> silent_since;
  while (true) {
    if (const auto line = sql.read_copy()) {
      split_copy_row(*line, row);
      on_row(row);
      silent_since.reset();
      continue;
    }
    if (sql.copy_ended()) break;
    if (!silent_since) {
      // Waking a reader for every 8 KiB costs the server a fifth of its time.
      silent_since = Clock::now();
      std::this_thread::sleep_for(kPauseWhenDrained);
      continue;
    }
    if (Clock::now() - *silent_since > kLongestSilence) {
      throw RetryError{fmt::format("no row came for {}", duration_text(kLongestSilence))};
    }
    sql.wait_for_input();
  }
}

void copy_from_source(Connection& sql, const std::string& select, std::size_t columns,
                      Duration timeout, const std::function<void(Row)>& on_row) {
  const std::string encoding = sql.server_encoding();
  if (!ServerText::needs_conversion_here(encoding)) {
    sql.query(fmt::format("COPY ({}) TO STDOUT", select), {}, timeout);
    read_copy_rows(sql, columns, on_row);
    return;
  }
  ServerText text{encoding};
  std::vector<Value> converted;
  sql.query(fmt::format("COPY ({}) TO STDOUT (ENCODING 'SQL_ASCII')", select), {}, timeout);
  read_copy_rows(sql, columns, [&](Row row) {
    converted.assign(row.begin(), row.end());
    text.convert(converted);
    on_row(converted);
    text.forget();
  });
}

}  // namespace tidemark::postgres
