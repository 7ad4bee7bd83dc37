#include "sinks/feldera/touched_keys.h"

#include <fcntl.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "core/units.h"
#include "format/json_members.h"
#include "format/json_text.h"

namespace tidemark::feldera {
namespace {

constexpr unsigned kTouchedKeysFormat = 1;

}  // namespace

std::string TouchedKeys::line_start(std::string_view table) { return json_string(table) + '\t'; }

void TouchedKeys::begin(Subject subject) {
  subject_ = std::move(subject);
  if (!file_) file_.emplace(path_, O_RDWR | O_CREAT);
  clear();
  const std::string header = nlohmann::json{{"format", kTouchedKeysFormat},
                                            {"incarnation", subject_.incarnation},
                                            {"transaction", subject_.transaction},
                                            {"epoch", subject_.epoch},
                                            {"whole", subject_.is_whole}}
                                 .dump() +
                             '\n';
  file_->write_at(0, header);
  end_ = header.size();
}

// A record that cannot be read is no error: the transaction is then one of unknown content.
bool TouchedKeys::resume(std::string_view incarnation, std::uint64_t transaction) {
  if (!std::filesystem::exists(path_)) return false;
  file_.emplace(path_, O_RDWR);
  std::optional<std::string> first_line;
  // A line that a crash cut short was never sent.
  end_ = for_each_line(0, [&](std::string_view line) {
    if (!first_line) first_line = line;
  });
  file_->truncate(end_);
  try {
    const auto header = nlohmann::json::parse(first_line.value_or(""));
    subject_ = {header.at("incarnation"), header.at("transaction"), header.at("epoch"),
                header.at("whole")};
    return header.at("format") == kTouchedKeysFormat && subject_.incarnation == incarnation &&
           subject_.transaction == transaction;
  } catch (const nlohmann::json::exception&) {
    return false;
  }
}

void TouchedKeys::add(std::string_view lines) {
  ensure(file_.has_value(), "keys are added to a record that has begun");
  file_->write_at(end_, lines);
  file_->sync();
  end_ += lines.size();
}

void TouchedKeys::clear() {
  if (file_) file_->truncate(0);
  end_ = 0;
}

std::set<std::string> TouchedKeys::tables() const {
  std::set<std::string> names;
  for_each_line(0, [&](std::string_view line) {
    if (line.starts_with('"')) names.insert(unquoted_json(line.substr(0, line.find('\t'))));
  });
  return names;
}

void TouchedKeys::for_each(std::string_view table, std::uint64_t from,
                           const std::function<void(std::string_view)>& on_key) const {
  const std::string start = line_start(table);
  for_each_line(from, [&](std::string_view line) {
    if (line.starts_with(start)) on_key(line.substr(start.size()));
  });
}

std::uint64_t TouchedKeys::for_each_line(
    std::uint64_t from, const std::function<void(std::string_view)>& on_line) const {
  if (!file_) return from;
  std::string block(64 * kKiB, '\0');
  std::string unread;
  while (const std::size_t size = file_->read_at(from + unread.size(), block)) {
    unread.append(block, 0, size);
    std::size_t start = 0;
    for (auto end = unread.find('\n'); end != std::string::npos; end = unread.find('\n', start)) {
      on_line(std::string_view{unread}.substr(start, end - start));
      start = end + 1;
    }
    unread.erase(0, start);
    from += start;
  }
  return from;
}

}  // namespace tidemark::feldera
