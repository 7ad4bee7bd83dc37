#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tidemark::fuzz {

// The fuzzer's bytes, taken from the front. Once they run out, everything is zero or empty.
class Input {
 public:
  static constexpr std::string_view kPartEnd = "<END>";

  explicit Input(std::string_view bytes) : rest_{bytes} {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }
  std::uint8_t byte() { return empty() ? 0 : static_cast<std::uint8_t>(take(1).front()); }
  std::size_t below(std::size_t limit) { return byte() % limit; }
  // Parts have an end mark and no length, so that a mutation can resize one.
  std::string_view part() {
    const std::string_view taken = take(rest_.find(kPartEnd));
    take(kPartEnd.size());
    return taken;
  }
  std::string_view rest() { return take(rest_.size()); }

 private:
  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

using Texts = std::vector<std::string>;

struct Target {
  std::string_view name;
  // Catches the errors that its parsers document. Any other is a finding.
  void (*run)(Input);
  Texts seeds;
  Texts dictionary;
};

Target binlog_target();
Target copy_target();
Target cursors_target();
Target journal_target();
Target pgoutput_target();
Target recovery_target();
Target spill_target();
Target values_target();

// What Input::byte() and Input::part() read back.
inline std::string as_byte(std::size_t value) { return {static_cast<char>(value)}; }
inline std::string as_parts(const Texts& parts) {
  std::string bytes;
  for (const std::string& part : parts) bytes.append(part).append(Input::kPartEnd);
  return bytes;
}

// A copy with no terminator or spare room, so that ASan sees a read past its end.
class Isolated {
 public:
  explicit Isolated(std::string_view bytes) : bytes_{bytes.begin(), bytes.end()} {}
  [[nodiscard]] std::string_view view() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::vector<char> bytes_;
};

// One value with no white space. The encoding is not checked, since the server's passes through.
bool is_compact_json(std::string_view text);

// In memory if possible, and removed at exit.
const std::filesystem::path& scratch_directory();
void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace tidemark::fuzz
