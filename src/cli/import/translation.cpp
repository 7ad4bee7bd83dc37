#include "cli/import/translation.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/numbers.h"
#include "core/text.h"
#include "format/json_text.h"

namespace tidemark::importing {
namespace {

// Tuning and housekeeping, which leave the records as they are.
constexpr std::array<std::string_view, 33> kNeedless{"tasks.max",
                                                     "max.batch.size",
                                                     "max.queue.size",
                                                     "poll.interval.ms",
                                                     "snapshot.fetch.size",
                                                     "snapshot.delay.ms",
                                                     "snapshot.lock",
                                                     "status.update.interval.ms",
                                                     "heartbeat.action.query",
                                                     "lsn.flush.mode",
                                                     "flush.lsn.source",
                                                     "slot.max.retries",
                                                     "slot.retry.delay.ms",
                                                     "retriable.",
                                                     "errors.",
                                                     "offset.",
                                                     "config.storage.",
                                                     "status.storage.",
                                                     "config.providers",
                                                     "group.id",
                                                     "plugin.path",
                                                     "plugin.discovery",
                                                     "listeners",
                                                     "rest.",
                                                     "schema.history.",
                                                     "include.schema.changes",
                                                     "database.tcpKeepAlive",
                                                     "mongodb.poll.interval.ms",
                                                     "mongodb.connect.timeout.ms",
                                                     "mongodb.socket.timeout.ms",
                                                     "mongodb.server.selection.timeout.ms",
                                                     "mongodb.heartbeat.frequency.ms",
                                                     "cursor.max.await.time.ms"};

// ${env:NAME}, ${file:/path:key} and the like.
std::string variable_for(std::string_view reference) {
  const bool is_variable = reference.starts_with("env:");
  // With the file's path, or two files' passwords would share a name.
  reference.remove_prefix(reference.find(':') + 1);
  std::string name{reference.substr(reference.starts_with('/') ? 1 : 0)};
  for (char& c : name) {
    if (c >= 'a' && c <= 'z') {
      c = is_variable ? c : static_cast<char>(c - 'a' + 'A');
    } else if ((c < 'A' || c > 'Z') && !is_digit(c)) {
      c = '_';
    }
  }
  return name;
}

std::string toml_key(const std::string& key) {
  const bool is_bare = key.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == std::string::npos;
  return is_bare && !key.empty() ? key : json_string(key);
}

}  // namespace

std::string toml_string(std::string_view value) {
  std::string text;
  for (auto open = value.find("${"); open != std::string_view::npos; open = value.find("${")) {
    text += value.substr(0, open);
    value.remove_prefix(open + 2);
    const auto close = value.find('}');
    if (close == std::string_view::npos || value.find(':') >= close) {
      text += "$${";
      continue;
    }
    text += fmt::format("${{{}}}", variable_for(value.substr(0, close)));
    value.remove_prefix(close + 1);
  }
  std::string quoted = json_string(text += value);
  for (auto at = quoted.find('\x7F'); at != std::string::npos; at = quoted.find('\x7F'))
    quoted.replace(at, 1, "\\u007F");
  return quoted;
}

std::string literal_in_template(std::string_view text) {
  std::string doubled;
  for (const char c : text) doubled.append(c == '{' || c == '}' ? 2 : 1, c);
  return doubled;
}

void Section::text(const std::string& key, std::string_view value) {
  toml(key, toml_string(value));
}

void Section::list(const std::string& key, const std::vector<std::string>& values) {
  std::vector<std::string> quoted(values.size());
  std::ranges::transform(values, quoted.begin(), toml_string);
  if (!values.empty()) toml(key, fmt::format("[{}]", join(quoted)));
}

void Section::toml(const std::string& key, std::string value) {
  std::erase_if(members_, [&](const auto& member) { return member.first == key; });
  members_.emplace_back(key, std::move(value));
}

std::string Section::print(std::string_view sink_name) const {
  if (members_.empty()) return {};
  std::string text =
      header_.empty() ? "" : fmt::format(fmt::runtime('\n' + header_ + '\n'), sink_name);
  for (const auto& [key, value] : members_) text += fmt::format("{} = {}\n", toml_key(key), value);
  return text;
}

std::optional<std::string> Translation::peek(const std::string& name) const {
  const auto found = left_.find(name);
  if (found == left_.end() || trim(found->second).empty()) return std::nullopt;
  return std::string{trim(found->second)};
}

std::optional<std::string> Translation::take(const std::string& name) {
  auto value = peek(name);
  left_.erase(name);
  if (value && value->find(':', value->find("${")) != std::string::npos &&
      !value->starts_with("${env:")) {
    report(name,
           "Connect's config providers are not read; set the environment variable that stands in "
           "its place");
  }
  return value;
}

std::optional<std::string> Translation::read(const std::string& name) {
  if (const auto value = take(name)) read_[name] = *value;
  return read_.contains(name) ? std::optional{read_.at(name)} : std::nullopt;
}

bool Translation::take_flag(const std::string& name, bool otherwise) {
  const auto value = take_choice(name, {"true", "false"});
  return value ? *value == "true" : otherwise;
}

std::optional<std::string> Translation::take_choice(const std::string& name,
                                                    const std::vector<std::string_view>& words) {
  const auto value = take(name);
  if (!value) return std::nullopt;
  if (std::ranges::count(words, ascii_lower(*value)) > 0) return ascii_lower(*value);
  report(name, "this value has no equivalent");
  return std::nullopt;
}

std::optional<long> Translation::take_number(const std::string& name) {
  const auto value = take(name);
  const auto number = parse_integer<long>(value.value_or(""));
  if (value && !number) report(name, "it is not a whole number");
  return number;
}

std::vector<std::string> Translation::take_list(const std::string& name) {
  return split_list(take(name).value_or(""));
}

std::vector<std::string> Translation::names_under(std::string_view prefix) const {
  std::vector<std::string> names;
  for (const auto& [name, value] : left_) {
    if (name.starts_with(prefix)) names.push_back(name);
  }
  return names;
}

void Translation::report(const std::string& name, std::string reason) {
  left_.erase(name);
  reported_[name] = std::move(reason);
}

PropertyMap Translation::not_carried() const {
  PropertyMap all = reported_;
  for (const auto& entry : left_) {
    const bool needless =
        std::ranges::any_of(kNeedless, [&](auto start) { return entry.first.starts_with(start); });
    all[entry.first] = needless ? "not needed" : "no equivalent";
  }
  return all;
}

std::string Translation::print() const {
  std::string text;
  for (const Section& section : sections_) text += section.print(sink_name_);
  const PropertyMap missed = not_carried();
  if (!missed.empty()) text += "\n# Not carried over:\n";
  for (const auto& [name, reason] : missed) {
    const std::string quoted = toml_string(name);
    text += fmt::format("#   {}: {}\n", quoted.substr(1, quoted.size() - 2), reason);
  }
  return text;
}

std::vector<std::string> split_list(std::string_view text, char separator) {
  std::vector<std::string> items(1);
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == separator) {
      items.emplace_back();
      continue;
    }
    if (text[i] == '\\' && i + 1 < text.size() && text[i + 1] == separator) ++i;
    items.back() += text[i];
  }
  for (std::string& item : items) item = std::string{trim(item)};
  std::erase(items, "");
  return items;
}

}  // namespace tidemark::importing
