#pragma once

#include <functional>
#include <map>

#include "state/items.h"

namespace tidemark::sim {

// The state's items, in memory.
class MemoryItems final : public Items {
 public:
  std::map<std::string, std::string> texts;
  // Asked before each write and discard. If it says no, the call returns and has done nothing.
  std::function<bool()> takes_change = [] { return true; };
  // May alter each text as it is written.
  std::function<void(std::string&)> tamper;
  std::size_t bytes_written = 0;

  [[nodiscard]] std::optional<Item> read(const std::string& name) const override {
    const auto found = texts.find(name);
    return found == texts.end() ? std::nullopt : std::optional{Item{found->second}};
  }
  void write(const std::string& name, const std::string& text) override {
    if (!takes_change()) return;
    discarded_.erase(name);
    texts[name] = text;
    if (tamper) tamper(texts[name]);
    bytes_written += text.size();
  }
  void discard(const std::string& name) override {
    if (takes_change()) discarded_.insert(texts.extract(name));
  }
  [[nodiscard]] std::string place(const std::string& name) const override { return name; }

  // All that was discarded comes back.
  void power_cut() { texts.merge(discarded_); }

 private:
  std::map<std::string, std::string> discarded_;
};

}  // namespace tidemark::sim
