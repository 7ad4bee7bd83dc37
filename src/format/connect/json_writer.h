#pragma once

#include "format/connect/writer.h"

namespace tidemark::connect {

// Connect's JSON converter, byte for byte: keys are hashed to choose a partition.
class JsonWriter : public Writer {
 public:
  using Writer::Writer;

  void boolean(bool value) override { out().append(value ? "true" : "false"); }
  void integer(std::int64_t value) override { out().append_number(value); }
  void float32(float value) override;
  void float64(double value) override;
  void string(std::string_view text) override;
  void bytes(std::string_view bytes) override;

  void begin_struct() override { out().append('{'); }
  void field(const Field& field, bool first) override {
    out().append(std::string_view{field.json_label}.substr(first ? 1 : 0));
  }
  void end_struct() override { out().append('}'); }
  void begin_items(const Schema& schema, std::size_t count) override;
  void item(const Schema& schema, bool first) override;
  void between(const Schema& map) override;
  void after_entry(const Schema& map) override;
  void end_items(const Schema& schema) override;

 protected:
  void write_null(const Schema& /*schema*/) override { out().append("null"); }
};

// Connect's default header converter, given a struct. It looks like JSON, but escapes less.
class HeaderWriter final : public JsonWriter {
 public:
  using JsonWriter::JsonWriter;

  void string(std::string_view text) override;
  void decimal(std::string_view text, std::string_view /*unscaled*/) override {
    out().append(text);
  }
  void field(const Field& field, bool first) override;
};

// Connect's JSON converter, given the one field of a struct.
class JsonFieldWriter : public JsonWriter {
 public:
  using JsonWriter::JsonWriter;

  void begin_struct() override {}
  void field(const Field& /*field*/, bool /*first*/) override {}
};

// Connect's default header converter, given the one field of a struct.
class BareFieldWriter final : public JsonFieldWriter {
 public:
  using JsonFieldWriter::JsonFieldWriter;

  void string(std::string_view text) override { out().append(text); }
  [[nodiscard]] bool is_null() const { return is_null_; }

 private:
  void write_null(const Schema& /*schema*/) override { is_null_ = true; }

  bool is_null_ = false;
};

// Connect's string converter, which prints as Java does: Struct{id=1,name=x}.
class StringWriter final : public JsonWriter {
 public:
  using JsonWriter::JsonWriter;

  void string(std::string_view text) override { out().append(text); }
  void bytes(std::string_view bytes) override;
  void decimal(std::string_view text, std::string_view /*unscaled*/) override {
    out().append(text);
  }
  void begin_struct() override {
    out().append("Struct{");
    struct_start_ = out().size();
  }
  void field(const Field& field, bool first) override;

 private:
  void write_null(const Schema& /*schema*/) override { out().shrink_to(field_start_); }

  // A null field is left out, so the first field written is the one that starts here.
  std::size_t struct_start_ = 0;
  std::size_t field_start_ = 0;
};

}  // namespace tidemark::connect
