#pragma once

#include <cstdint>
#include <string_view>

#include "format/buffer.h"
#include "format/connect/schema.h"

namespace tidemark::connect {

// Writes one datum in some encoding. The caller walks the schema; a writer keeps no state but its
// output, so a value is taken back by shrinking that.
class Writer {
 public:
  struct Setup {
    Buffer& out;
    // For whoever must build a value before writing it.
    Buffer& scratch;
    bool null_as_default = false;
  };

  explicit Writer(Setup setup) : setup_{setup} {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  virtual ~Writer() = default;

  // A datum is either null(), or present() and then its value.
  void null(const Schema& schema) {
    if (setup_.null_as_default && schema.default_value) {
      schema.default_value(present(schema));
    } else {
      write_null(schema);
    }
  }
  Writer& present(const Schema& schema) {
    if (schema.optional) write_presence(schema);
    return *this;
  }

  virtual void boolean(bool value) = 0;
  virtual void integer(std::int64_t value) = 0;
  virtual void float32(float value) = 0;
  virtual void float64(double value) = 0;
  virtual void string(std::string_view text) = 0;
  virtual void bytes(std::string_view bytes) = 0;
  virtual void decimal(std::string_view /*text*/, std::string_view unscaled) { bytes(unscaled); }

  virtual void begin_struct() {}
  virtual void field(const Field& /*field*/, bool /*first*/) {}
  virtual void end_struct() {}
  // For an array or a map. Each item starts with item(); a map's is key, between(), value, and
  // after_entry().
  virtual void begin_items(const Schema& schema, std::size_t count) = 0;
  virtual void item(const Schema& /*schema*/, bool /*first*/) {}
  virtual void between(const Schema& /*map*/) {}
  virtual void after_entry(const Schema& /*map*/) {}
  virtual void end_items(const Schema& schema) = 0;

  [[nodiscard]] Buffer& out() const { return setup_.out; }
  [[nodiscard]] Buffer& fresh_scratch() const {
    setup_.scratch.clear();
    return setup_.scratch;
  }

 protected:
  virtual void write_null(const Schema& schema) = 0;
  virtual void write_presence(const Schema& /*schema*/) {}

 private:
  Setup setup_;
};

// Steps through a struct's fields. Each must be given once, in order.
class Fields {
 public:
  Fields(Writer& writer, const Schema& schema) : writer_{writer}, schema_{schema} {
    writer.begin_struct();
  }

  // Starts the next field, whose datum the caller then writes.
  const Schema& start() {
    const Field& field = schema_.fields[next_];
    writer_.field(field, next_++ == 0);
    return field.schema;
  }
  Writer& next() { return writer_.present(start()); }
  void null() { writer_.null(start()); }
  Fields nested() {
    const Schema& schema = start();
    return {writer_.present(schema), schema};
  }
  void end() { writer_.end_struct(); }
  [[nodiscard]] Writer& writer() const { return writer_; }

 private:
  Writer& writer_;
  const Schema& schema_;
  std::size_t next_ = 0;
};

}  // namespace tidemark::connect
