#include "sinks/file/log_reader.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "core/numbers.h"
#include "core/text.h"
#include "core/units.h"
#include "format/json_text.h"
#include "os/file.h"
#include "sinks/file/segment_names.h"
#include "sinks/file/segment_scan.h"

namespace tidemark {
namespace {

constexpr std::size_t kReadBlock = 128 * kKiB;
constexpr std::size_t kLargestPage = kMiB;
constexpr std::size_t kMostScanned = 4 * kMiB;

[[noreturn]] void gone(std::string_view why) {
  throw CursorGone{why,
                   "start again without a cursor or with after=now, and run `tidemark backfill` if "
                   "you need every row"};
}

bool is_about(std::string_view line, const std::vector<std::string>& name_fields) {
  // The schema and table fields follow the op, which holds no comma.
  line.remove_prefix(std::min(line.find(','), line.size()));
  return name_fields.empty() || std::ranges::any_of(name_fields, [line](const std::string& fields) {
           return line.starts_with(fields);
         });
}

}  // namespace

std::string LogReader::End::cursor_at(Place at) const {
  return fmt::format("1-{}-{}-{}", log_id, at.segment, at.offset);
}

void LogReader::describe(std::optional<std::set<TableName>> tables) {
  const std::scoped_lock lock{mutex_};
  tables_ = std::move(tables);
}

void LogReader::publish(const Manifest& manifest, std::uint64_t size) {
  const std::scoped_lock lock{mutex_};
  end_ = {manifest.log_id, {manifest.segment, size}, manifest.size_before};
}

std::vector<std::string> LogReader::name_fields(const std::vector<TableName>& tables) const {
  std::vector<std::string> fields;
  for (const TableName& table : tables) {
    if (!tables_)
      throw UsageError{
          "this log cannot be read by table",
          R"(leave table out, or give the sink format = "json" and contents = "values")"};
    if (!tables_->contains(table))
      throw UsageError{fmt::format("this log gets no table {}", table.text()),
                       "name it as its events do"};
    fields.push_back(fmt::format(R"(,"schema":{},"table":{},)", json_string(table.schema),
                                 json_string(table.table)));
  }
  return fields;
}

LogReader::Place LogReader::start_of(const std::string& after, const End& end) const {
  if (after == "now") return end.place;
  if (after.empty()) {
    for (const std::filesystem::path& file : jsonl_files(directory_)) {
      if (const std::uint64_t number = segment_number(file); number > 0)
        return std::min(Place{number}, end.place);
    }
    return end.place;
  }
  const std::vector<std::string_view> parts = split(after, '-');
  const auto segment =
      parts.size() == 4 && parts[0] == "1" ? parse_integer<std::uint64_t>(parts[2]) : std::nullopt;
  const auto offset = segment ? parse_integer<std::uint64_t>(parts[3]) : std::nullopt;
  if (!segment || !offset)
    throw UsageError{"after is not a cursor",
                     "give one that an earlier reply held, or now, or none"};
  const Place place{*segment, *offset};
  if (parts[1] != end.log_id || place > end.place) gone("the cursor is from another log");
  return place;
}

std::string LogReader::read_lines(Place from, const End& end) const {
  // A reader that had finished a segment has missed nothing if it has been deleted since.
  if (from.segment + 1 == end.place.segment && from.offset == end.size_before) return {};
  const std::filesystem::path path = directory_ / segment_name(from.segment);
  std::optional<File> file;
  try {
    file.emplace(path, O_RDONLY);
  } catch (const FileError&) {
    if (std::error_code error; !std::filesystem::exists(path, error) && !error)
      gone("retention has removed the events after the cursor");
    throw;
  }
  const std::uint64_t size = from.segment == end.place.segment ? end.place.offset : file->size();
  if (from.offset > size || !is_between_lines(*file, from.offset)) {
    gone("the cursor is not between two events of this log");
  }
  std::string lines;
  for (std::size_t wanted = kReadBlock;; wanted *= 2) {
    lines.resize(std::min<std::uint64_t>(wanted, size - from.offset));
    lines.resize(file->read_at(from.offset, lines));
    const auto last_end = lines.rfind('\n');
    if (last_end == std::string::npos && lines.size() == wanted) continue;
    if (last_end == std::string::npos && from.offset < size)
      gone("the log is damaged after the cursor");
    lines.resize(last_end + 1);
    return lines;
  }
}

std::optional<DurableLog::Page> LogReader::read(const Query& query) const {
  std::unique_lock lock{mutex_};
  if (!end_) return std::nullopt;
  const End end = *end_;
  const std::vector<std::string> wanted = name_fields(query.tables);
  lock.unlock();

  Page page;
  Place place = start_of(query.after, end);
  std::size_t kept = 0;
  const auto has_room = [&] { return page.entries.size() < query.limit && kept < kLargestPage; };
  for (std::size_t scanned = 0; place < end.place && has_room() && scanned < kMostScanned;) {
    const std::string lines = read_lines(place, end);
    scanned += lines.size();
    if (lines.empty()) place = {place.segment + 1};
    for (std::string_view rest = lines; !rest.empty() && has_room();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(line.size() + 1);
      place.offset += line.size() + 1;
      if (!is_about(line, wanted)) continue;
      page.entries.push_back({std::string{line}, end.cursor_at(place)});
      kept += line.size();
    }
  }
  page.cursor = end.cursor_at(place);
  return page;
}

}  // namespace tidemark
