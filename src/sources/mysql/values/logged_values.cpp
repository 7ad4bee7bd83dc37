#include "sources/mysql/values/logged_values.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>

#include "core/text.h"
#include "core/units.h"
#include "sources/mysql/values/spelling.h"

namespace tidemark::mysql {
namespace {

std::size_t fraction_bytes(const ColumnType& type) { return (std::min(type.scale, 6U) + 1) / 2; }

void write_fraction(Buffer& out, std::uint64_t fraction, std::size_t bytes) {
  constexpr std::array<std::uint64_t, 4> kMicroseconds{0, 10'000, 100, 1};
  write_microseconds(out, fraction * kMicroseconds.at(bytes));
}

void write_integer(Buffer& out, const ColumnType& type, Bytes& in) {
  const std::uint64_t bits = in.number(type.size);
  const unsigned unused = 64 - (8 * type.size);
  if (type.is_unsigned) {
    out.append_number(bits);
  } else {
    out.append_number(static_cast<std::int64_t>(bits << unused) >> unused);
  }
}

// One biased number, with the fraction in its lowest bytes.
void write_time(Buffer& out, const ColumnType& type, Bytes& in) {
  const std::size_t bytes = fraction_bytes(type);
  const std::uint64_t zero = std::uint64_t{0x800000} << (8 * bytes);
  const std::uint64_t biased = in.big_endian(3 + bytes);
  const std::uint64_t size = biased < zero ? zero - biased : biased - zero;
  if (biased < zero) out.append('-');
  write_packed_time(out, size >> (8 * bytes));
  write_fraction(out, size & ((std::uint64_t{1} << (8 * bytes)) - 1), bytes);
}

void write_timestamp(Buffer& out, const ColumnType& type, Bytes& in) {
  constexpr std::uint64_t kSecondsInDay = 86'400;
  const std::uint64_t seconds = in.big_endian(4);
  const std::uint64_t fraction = in.big_endian(fraction_bytes(type));
  const std::chrono::year_month_day day{
      std::chrono::sys_days{std::chrono::days{seconds / kSecondsInDay}}};
  const std::uint64_t time = seconds % kSecondsInDay;
  if (seconds == 0 && fraction == 0) {
    write_date(out, 0, 0, 0);
  } else {
    write_date(out, static_cast<int>(day.year()), static_cast<unsigned>(day.month()),
               static_cast<unsigned>(day.day()));
  }
  out.append(' ');
  write_packed_time(out, (time / 3600) << 12U | (time / 60 % 60) << 6U | (time % 60));
  write_fraction(out, fraction, fraction_bytes(type));
  out.append("+00");
}

void write_set(Buffer& out, const std::vector<std::string>& labels, std::uint64_t members) {
  const std::size_t start = out.size();
  for (std::size_t i = 0; i < std::min<std::size_t>(labels.size(), 64); ++i) {
    if ((members >> i & 1U) == 0) continue;
    if (out.size() > start) out.append(',');
    out.append(labels[i]);
  }
}

std::string dotted(std::string_view bytes) {
  Bytes in{bytes};
  std::vector<std::string> parts;
  while (!in.empty()) parts.push_back(std::to_string(in.number(1)));
  return join(parts, ".");
}

// As MariaDB prints it, which unlike inet_ntop shortens even a single zero.
std::string ipv6_text(std::string_view bytes) {
  std::array<std::uint64_t, 8> words{};
  Bytes in{bytes};
  std::size_t gap = 0;
  std::size_t gap_end = 0;
  for (std::size_t i = 0, run = 0; i < words.size(); ++i) {
    words.at(i) = in.big_endian(2);
    run = words.at(i) == 0 ? run + 1 : 0;
    if (run > gap_end - gap) std::tie(gap, gap_end) = std::pair{i + 1 - run, i + 1};
  }
  if (gap == 0 && (gap_end == 6 || (gap_end == 5 && words[5] == 0xFFFF)))
    return (gap_end == 6 ? "::" : "::ffff:") + dotted(bytes.substr(12));
  std::vector<std::string> before;
  std::vector<std::string> after;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (i < gap || i >= gap_end)
      (i < gap ? before : after).push_back(fmt::format("{:x}", words.at(i)));
  }
  return join(before, ":") + (gap_end > gap ? "::" : "") + join(after, ":");
}

// The binlog leaves out the zero bytes at the end.
void write_fixed_binary(Buffer& out, const ColumnType& type, std::string bytes) {
  if (type.family == Family::Binary) {
    bytes.resize(type.size);
    write_bytea(out, bytes);
    return;
  }
  bytes.resize(type.family == Family::Inet4 ? 4 : 16);
  if (type.family != Family::Uuid) {
    out.append(type.family == Family::Inet4 ? dotted(bytes) : ipv6_text(bytes));
    return;
  }
  std::string text = hex(bytes);
  for (const std::size_t at : {8, 13, 18, 23}) text.insert(at, 1, '-');
  out.append(text);
}

void read_string(const LoggedColumn& column, Bytes& in, RowText& row) {
  const std::string_view bytes = in.take(in.number(column.width));
  if (column.is_compressed && !bytes.empty()) {
    const std::string whole = bytes.front() == 0 ? std::string{bytes.substr(1)} : inflated(bytes);
    column.charset != nullptr ? column.charset->convert(whole, row.write())
                              : write_bytea(row.write(), whole);
    return;
  }
  switch (column.type.family) {
    case Family::Char:
    case Family::VarChar:
    case Family::Text: row.add(bytes, *column.charset); break;

    case Family::Binary:
    case Family::Uuid:
    case Family::Inet4:
    case Family::Inet6: write_fixed_binary(row.write(), column.type, std::string{bytes}); break;
    default: write_bytea(row.write(), bytes);
  }
}

}  // namespace

void read_logged_value(const LoggedColumn& column, Bytes& in, RowText& row) {
  const ColumnType& type = column.type;
  switch (type.family) {
    case Family::Integer: write_integer(row.write(), type, in); break;
    case Family::Decimal: write_decimal(row.write(), in, type.size, type.scale); break;
    case Family::Float:
      write_float(row.write(), std::bit_cast<float>(static_cast<std::uint32_t>(in.number(4))));
      break;
    case Family::Double: write_double(row.write(), std::bit_cast<double>(in.number(8))); break;
    case Family::Bit: write_bits(row.write(), in.big_endian((type.size + 7) / 8), type.size); break;
    case Family::Year: {
      const std::uint64_t year = in.number(1);
      row.write().append_number(year == 0 ? 0 : 1900 + year);
      break;
    }
    case Family::Date: {
      const std::uint64_t date = in.number(3);
      write_date(row.write(), date >> 9U, date >> 5U & 15U, date & 31U);
      break;
    }
    case Family::Time: write_time(row.write(), type, in); break;
    case Family::DateTime: {
      Buffer& out = row.write();
      write_packed_date_time(out, in.big_endian(5));
      write_fraction(out, in.big_endian(fraction_bytes(type)), fraction_bytes(type));
      break;
    }
    case Family::Timestamp: write_timestamp(row.write(), type, in); break;
    case Family::Enum: {
      // Zero stands for a value that the server did not know.
      const std::uint64_t number = in.number(column.width);
      if (number > type.labels.size()) throw UnreadableEvent{"an ENUM has no such label"};
      row.add(Value{number == 0 ? std::string_view{""} : type.labels[number - 1]});
      break;
    }
    case Family::Set: write_set(row.write(), type.labels, in.number(column.width)); break;
    default: read_string(column, in, row);
  }
}

std::string inflated(std::string_view compressed) {
  // Deflate shrinks nothing to less than a thousandth.
  constexpr std::size_t kBestRatio = 1040;
  Bytes in{compressed};
  const std::uint64_t header = in.number(1);
  const std::uint64_t size = in.big_endian(header & 7U);
  if (size > std::min(compressed.size() * kBestRatio, 2 * kGiB))
    throw UnreadableEvent{"a compressed length is malformed"};
  std::string whole(size, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(in.rest().data())),
                  .avail_in = static_cast<uInt>(in.rest().size()),
                  .next_out = reinterpret_cast<Bytef*>(whole.data()),
                  .avail_out = static_cast<uInt>(size)};
  const bool has_wrapper = (header & 8U) == 0;
  const bool is_whole = inflateInit2(&stream, has_wrapper ? MAX_WBITS : -MAX_WBITS) == Z_OK &&
                        inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
  inflateEnd(&stream);
  if (!is_whole) throw UnreadableEvent{"compressed bytes are malformed"};
  return whole;
}

}  // namespace tidemark::mysql
