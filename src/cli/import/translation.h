#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "cli/import/connector_file.h"

namespace tidemark::importing {

// One section of the config that is being written.
class Section {
 public:
  explicit Section(std::string header) : header_{std::move(header)} {}

  // These replace an earlier value.
  void text(const std::string& key, std::string_view value);
  void list(const std::string& key, const std::vector<std::string>& values);
  void flag(const std::string& key, bool value) { toml(key, value ? "true" : "false"); }
  void toml(const std::string& key, std::string value);

  [[nodiscard]] std::string print(std::string_view sink_name) const;

 private:
  std::string header_;
  std::vector<std::pair<std::string, std::string>> members_;
};

// A quoted TOML string. Connect's references to secrets become environment variables.
std::string toml_string(std::string_view value);
std::string literal_in_template(std::string_view text);

// A connector's properties on their way into a config. Each is taken at most once, so those that
// remain at the end are exactly those that were not carried over.
class Translation {
 public:
  explicit Translation(PropertyMap properties) : left_{std::move(properties)} {}

  // Consumes a property. Nothing if it is absent or blank.
  std::optional<std::string> take(const std::string& name);
  [[nodiscard]] std::optional<std::string> peek(const std::string& name) const;
  // For a property that several parts need. It counts as carried over, and can be read again.
  std::optional<std::string> read(const std::string& name);
  bool take_flag(const std::string& name, bool otherwise);
  // These give nothing for a value that they do not know, and report it.
  std::optional<std::string> take_choice(const std::string& name,
                                         const std::vector<std::string_view>& words);
  std::optional<long> take_number(const std::string& name);
  // Split at commas that are not escaped.
  std::vector<std::string> take_list(const std::string& name);
  [[nodiscard]] std::vector<std::string> names_under(std::string_view prefix) const;

  void report(const std::string& name, std::string reason);
  // The reason for each property that was not carried over. No reason repeats a value, which may be
  // a secret.
  [[nodiscard]] PropertyMap not_carried() const;

  void name_sink(std::string name) { sink_name_ = std::move(name); }
  [[nodiscard]] const std::string& sink_name() const { return sink_name_; }
  // In `header`, {} stands for the sink's name.
  Section& section(const std::string& header) { return sections_.emplace_back(header); }
  [[nodiscard]] std::string print() const;

 private:
  PropertyMap left_;
  PropertyMap read_;
  PropertyMap reported_;
  std::deque<Section> sections_;
  std::string sink_name_;
};

std::vector<std::string> split_list(std::string_view text, char separator = ',');

}  // namespace tidemark::importing
