// Unicode's own encodings are iconv's to convert. The server's other character sets differ from the
// standards that they are named after, so it is asked once for all the characters of each.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "format/buffer.h"
#include "sources/mysql/client/connection.h"

namespace tidemark::mysql {

// Turns one character set into UTF-8. A byte that is no character is marked: see core/bad_bytes.h.
class Charset {
 public:
  virtual ~Charset() = default;

  // Whether the text is its own UTF-8.
  [[nodiscard]] virtual bool passes(std::string_view text) const = 0;
  virtual void convert(std::string_view text, Buffer& out) const = 0;
  [[nodiscard]] std::string converted(std::string_view text) const;
};

// The server's character sets. Safe from any thread.
class Charsets {
 public:
  struct Collation {
    std::string charset;
    // The bytes of its longest character.
    unsigned width = 1;
  };
  // The UTF-8 of each character, by its bytes as one big-endian number.
  using Characters = std::map<std::uint32_t, std::string>;
  using AskServer = std::function<Characters(const Collation&)>;

  Charsets(std::map<unsigned, Collation> collations, AskServer ask)
      : collations_{std::move(collations)}, ask_{std::move(ask)} {}
  static std::shared_ptr<Charsets> of_server(Connection& sql, const Endpoint& endpoint);

  [[nodiscard]] const Collation& collation(unsigned id) const;
  // The converter for that character set, valid for as long as this object.
  const Charset& named(const std::string& name);

 private:
  std::map<unsigned, Collation> collations_;
  AskServer ask_;
  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Charset>> made_;
};

}  // namespace tidemark::mysql
