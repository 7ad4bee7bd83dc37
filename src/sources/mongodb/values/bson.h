// A thin, owning layer over libbson.
#pragma once

#include <bson/bson.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "core/lsn.h"

namespace tidemark::mongodb {

// A place in the oplog: seconds in the high half, and a counter within the second in the low.
struct ClusterTime {
  std::uint64_t bits = 0;

  // The time of the last entry that lies below an offset.
  static constexpr ClusterTime before(Lsn offset) { return {offset.offset() - 1}; }
  [[nodiscard]] constexpr std::uint32_t seconds() const {
    return static_cast<std::uint32_t>(bits >> 32U);
  }
  // The offset of the transaction that commits at this time.
  [[nodiscard]] constexpr Lsn offset() const { return Lsn{bits}; }
  friend constexpr auto operator<=>(ClusterTime, ClusterTime) = default;
};

class Element;

// A view of a document or an array. An empty view stands for one that is missing.
class Document {
 public:
  Document() = default;
  explicit Document(std::string_view bytes) : bytes_{bytes} {}

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  explicit operator bool() const { return !bytes_.empty(); }
  Element operator[](std::string_view name) const;
  template <typename OnElement>
  void for_each(const OnElement& on_element) const;

 private:
  std::string_view bytes_;
};

// One member of a document. A missing one, or one of another type, reads as empty or zero.
class Element {
 public:
  [[nodiscard]] const bson_iter_t* get() const { return &place_; }
  [[nodiscard]] bson_type_t type() const {
    return exists_ ? bson_iter_type_unsafe(&place_) : BSON_TYPE_EOD;
  }
  explicit operator bool() const { return exists_; }
  [[nodiscard]] std::string_view name() const {
    return {bson_iter_key_unsafe(&place_), bson_iter_key_len(&place_)};
  }
  // The bytes of a string, a symbol or a binary.
  [[nodiscard]] std::string_view text() const;
  [[nodiscard]] std::int64_t integer() const { return exists_ ? bson_iter_as_int64(&place_) : 0; }
  [[nodiscard]] bool is_true() const { return exists_ && bson_iter_as_bool(&place_); }
  // A date's milliseconds since the Unix epoch.
  [[nodiscard]] std::int64_t milliseconds() const;
  [[nodiscard]] ClusterTime cluster_time() const;
  [[nodiscard]] Document document() const;
  Element operator[](std::string_view name) const { return document()[name]; }

 private:
  friend class Document;

  Element() = default;
  explicit Element(Document parent);
  bool advance();

  bson_iter_t place_{};
  bool exists_ = false;
};

template <typename OnElement>
void Document::for_each(const OnElement& on_element) const {
  for (Element element{*this}; element.advance();) on_element(std::as_const(element));
}

class Array;

struct Uuid {
  std::string_view bytes;
};

// A document that is being built, or one that a server has sent.
class Bson {
 public:
  Bson() = default;
  // Builds a document from alternating names and values.
  template <typename... Rest>
  static Bson of(const Rest&... members) {
    Bson made;
    made.add(members...);
    return made;
  }
  // Throws std::invalid_argument unless it is an object in Extended JSON.
  static Bson from_json(const std::string& text);

  template <typename Member, typename... Rest>
  void add(std::string_view name, const Member& value, const Rest&... rest) {
    append(get(), name, value);
    if constexpr (sizeof...(rest) > 0) add(rest...);
  }

  // While it is empty, the library may initialise it anew.
  [[nodiscard]] bson_t* get() const { return &box_->bson; }
  [[nodiscard]] Document view() const {
    return Document{{reinterpret_cast<const char*>(bson_get_data(get())), get()->len}};
  }
  Element operator[](std::string_view name) const { return view()[name]; }

 private:
  // A bson_t may point into itself, so it never moves.
  struct Box {
    Box() { bson_init(&bson); }
    bson_t bson{};
  };
  struct Destroy {
    void operator()(Box* box) const {
      bson_destroy(&box->bson);
      std::default_delete<Box>{}(box);
    }
  };

  static void append(bson_t* to, std::string_view name, std::string_view text);
  static void append(bson_t* to, std::string_view name, const char* text) {
    append(to, name, std::string_view{text});
  }
  static void append(bson_t* to, std::string_view name, bool flag);
  static void append(bson_t* to, std::string_view name, int number);
  static void append(bson_t* to, std::string_view name, std::int64_t number);
  static void append(bson_t* to, std::string_view name, ClusterTime time);
  static void append(bson_t* to, std::string_view name, Uuid uuid);
  static void append(bson_t* to, std::string_view name, const Element& element);
  static void append(bson_t* to, std::string_view name, Document document);
  static void append(bson_t* to, std::string_view name, const Bson& document) {
    append(to, name, document.view());
  }
  static void append(bson_t* to, std::string_view name, const Array& array);

  std::unique_ptr<Box, Destroy> box_{new Box};
};

class Array {
 public:
  template <typename... Items>
  static Array of(const Items&... items) {
    Array made;
    (made.push(items), ...);
    return made;
  }

  template <typename Item>
  void push(const Item& item) {
    items_.add(std::to_string(size_++), item);
  }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bson_t* get() const { return items_.get(); }

 private:
  Bson items_;
  std::size_t size_ = 0;
};

}  // namespace tidemark::mongodb
