#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/names.h"
#include "core/time.h"

namespace tidemark {

// One node of the configuration, from a file or from flags. It knows where it was written, so that
// whoever reads it can blame the right line. Every accessor throws UsageError on a wrong type or
// range. No error repeats a string's value, which may be a secret.
class Setting {
 public:
  struct Section {
    std::vector<Setting> members;
  };
  using List = std::vector<Setting>;
  // The monostate stands for a type that no key takes.
  using Content = std::variant<Section, List, std::string, std::int64_t, bool, std::monostate>;

  // `path` is the dotted name from the root; `origin` is "FILE:LINE" or a flag.
  Setting(std::string key, std::string path, std::string origin, Content content);

  [[nodiscard]] const std::string& key() const { return key_; }
  // For errors: its origin and its path.
  [[nodiscard]] std::string place() const { return origin_ + ": " + path_; }
  [[noreturn]] void reject(std::string_view problem, std::string_view fix) const;

  [[nodiscard]] bool is_section() const { return std::holds_alternative<Section>(content_); }
  [[nodiscard]] const std::vector<Setting>& members() const;
  // Null if this section lacks the key.
  [[nodiscard]] const Setting* find(std::string_view key) const;
  // Rejects any other key, naming the nearest of these.
  void allow_only(const std::vector<std::string_view>& keys) const;
  // Adds or replaces a member of this section.
  Setting& set(std::string key, std::string origin, Content content);
  // The member of that name, made empty if it is missing.
  Setting& section(std::string key);

  [[nodiscard]] bool is_list() const { return std::holds_alternative<List>(content_); }
  [[nodiscard]] const List& list() const;
  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] const std::string& nonempty_string() const;
  // A string, a whole number or a boolean, as text.
  [[nodiscard]] std::string scalar() const;
  [[nodiscard]] bool is_string() const { return std::holds_alternative<std::string>(content_); }
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] std::size_t count(std::size_t least, std::size_t most) const;
  [[nodiscard]] std::uint64_t size(std::uint64_t least, std::uint64_t most) const;
  [[nodiscard]] Duration duration(Duration least = {}) const;
  // The index of this string among `words`.
  [[nodiscard]] std::size_t one_of(const std::vector<std::string_view>& words) const;

  // For an enum whose values are in the order of `words`. Leaves `value` alone if the key is
  // absent.
  template <typename Enum>
  void read_choice(std::string_view key, Enum& value,
                   const std::vector<std::string_view>& words) const {
    if (const Setting* const found = find(key)) value = static_cast<Enum>(found->one_of(words));
  }
  void read_flag(std::string_view key, bool& value) const {
    if (const Setting* const found = find(key)) value = found->boolean();
  }
  void read_text(std::string_view key, std::string& value) const {
    if (const Setting* const found = find(key)) value = found->nonempty_string();
  }
  // How this setting and all below it spell the source's tables and columns.
  [[nodiscard]] const Naming& naming() const { return naming_; }
  void set_naming(const Naming& naming);

  // A hash of the content alone, secrets included, by which a reload detects a change.
  [[nodiscard]] std::string digest() const;
  // Every value below this section, by its dotted name from here. TOML reads the bare key a.b as a
  // section in a section.
  [[nodiscard]] std::vector<std::pair<std::string, const Setting*>> leaves() const;

 private:
  template <typename T>
  const T& as(std::string_view expected) const;

  std::string key_;
  std::string path_;
  std::string origin_;
  Content content_;
  Naming naming_;
};

}  // namespace tidemark
