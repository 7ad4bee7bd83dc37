#include "sources/mongodb/values/bson.h"

#include <stdexcept>

#include "core/error.h"

namespace tidemark::mongodb {
namespace {

int length_of(std::string_view text) { return static_cast<int>(text.size()); }

const std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

std::string_view text_at(const void* data, std::uint32_t size) {
  return {static_cast<const char*>(data), size};
}

[[noreturn]] void throw_malformed() { throw RetryError{"the source has sent malformed BSON"}; }

template <typename Append, typename... Values>
void put(Append append, bson_t* to, std::string_view name, Values... values) {
  ensure(append(to, std::string{name}.c_str(), length_of(name), values...),
         "a command fits in a document");
}

}  // namespace

Element Document::operator[](std::string_view name) const {
  Element element{*this};
  while (element.advance() && element.name() != name) {
  }
  return element;
}

Element::Element(Document parent) {
  if (parent && !bson_iter_init_from_data(&place_, bytes_of(parent.bytes()), parent.bytes().size()))
    throw_malformed();
}

bool Element::advance() {
  exists_ = place_.raw != nullptr && bson_iter_next(&place_);
  if (!exists_ && place_.err_off != 0) throw_malformed();
  return exists_;
}

std::string_view Element::text() const {
  std::uint32_t size = 0;
  const void* data = nullptr;
  if (type() == BSON_TYPE_UTF8) {
    data = bson_iter_utf8(&place_, &size);
  } else if (type() == BSON_TYPE_SYMBOL) {
    data = bson_iter_symbol(&place_, &size);
  } else if (type() == BSON_TYPE_BINARY) {
    const std::uint8_t* bytes = nullptr;
    bson_iter_binary(&place_, nullptr, &size, &bytes);
    data = bytes;
  }
  return text_at(data, size);
}

std::int64_t Element::milliseconds() const { return exists_ ? bson_iter_date_time(&place_) : 0; }

ClusterTime Element::cluster_time() const {
  std::uint32_t seconds = 0;
  std::uint32_t counter = 0;
  if (exists_) bson_iter_timestamp(&place_, &seconds, &counter);
  return {std::uint64_t{seconds} << 32U | counter};
}

Document Element::document() const {
  std::uint32_t size = 0;
  const std::uint8_t* data = nullptr;
  if (type() == BSON_TYPE_DOCUMENT) bson_iter_document(&place_, &size, &data);
  if (type() == BSON_TYPE_ARRAY) bson_iter_array(&place_, &size, &data);
  return Document{text_at(data, size)};
}

Bson Bson::from_json(const std::string& text) {
  bson_error_t error{};
  Bson parsed;
  if (bson_init_from_json(parsed.get(), text.data(), std::ssize(text), &error)) return parsed;
  bson_init(parsed.get());
  throw std::invalid_argument{static_cast<const char*>(error.message)};
}

void Bson::append(bson_t* to, std::string_view name, std::string_view text) {
  put(bson_append_utf8, to, name, std::string{text}.c_str(), length_of(text));
}

void Bson::append(bson_t* to, std::string_view name, bool flag) {
  put(bson_append_bool, to, name, flag);
}

void Bson::append(bson_t* to, std::string_view name, int number) {
  put(bson_append_int32, to, name, number);
}

void Bson::append(bson_t* to, std::string_view name, std::int64_t number) {
  put(bson_append_int64, to, name, number);
}

void Bson::append(bson_t* to, std::string_view name, ClusterTime time) {
  put(bson_append_timestamp, to, name, time.seconds(), static_cast<std::uint32_t>(time.bits));
}

void Bson::append(bson_t* to, std::string_view name, Uuid uuid) {
  put(bson_append_binary, to, name, BSON_SUBTYPE_UUID, bytes_of(uuid.bytes),
      static_cast<std::uint32_t>(uuid.bytes.size()));
}

void Bson::append(bson_t* to, std::string_view name, const Element& element) {
  if (!element) throw_malformed();
  put(bson_append_iter, to, name, element.get());
}

void Bson::append(bson_t* to, std::string_view name, Document document) {
  bson_t view;
  if (!document || !bson_init_static(&view, bytes_of(document.bytes()), document.bytes().size()))
    throw_malformed();
  put(bson_append_document, to, name, &view);
}

void Bson::append(bson_t* to, std::string_view name, const Array& array) {
  put(bson_append_array, to, name, array.get());
}

}  // namespace tidemark::mongodb
