#pragma once

#include <optional>
#include <string>

#include "core/time.h"

namespace tidemark {

// Named texts, each replaced as a whole: files of a directory, or rows of a table. Safe from any
// thread.
class Items {
 public:
  struct Item {
    std::string text;
    Timestamp saved;
  };

  virtual ~Items() = default;

  [[nodiscard]] virtual std::optional<Item> read(const std::string& name) const = 0;
  // Survives a power cut once it returns. A crash leaves the old text or the new.
  virtual void write(const std::string& name, const std::string& text) = 0;
  // Removes the item, but not durably: it may come back after a power cut.
  virtual void discard(const std::string& name) = 0;
  // Where the item is stored, in words for an error message.
  [[nodiscard]] virtual std::string place(const std::string& name) const = 0;

  // Whether this instance has the right to use the state and write to the sinks.
  [[nodiscard]] virtual bool holds_lease() const { return true; }
  // Throws RetryError unless holds_lease().
  void require_lease() const;
};

}  // namespace tidemark
