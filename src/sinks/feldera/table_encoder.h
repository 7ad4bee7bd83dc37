#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/event.h"
#include "core/source_rows.h"
#include "format/buffer.h"
#include "sinks/feldera/value_writer.h"

namespace tidemark::feldera {

// Turns changes to one shape of a source table into events for one Feldera table.
class TableEncoder {
 public:
  // Refuses a table that could not hold the rows, and warns of what it would leave out.
  TableEncoder(std::shared_ptr<const Table> shape, const InputTable& target,
               bool nonfinite_as_null);

  [[nodiscard]] const Table& shape() const { return *shape_; }
  // Each field that has a source, with that column.
  [[nodiscard]] std::vector<std::pair<std::size_t, const Field*>> mapped_fields() const;

  // Why updates and deletes of this shape cannot say which Feldera row they mean, if they cannot.
  [[nodiscard]] std::optional<StopError> identity_problem() const;

  // Appends none, one or two events, each followed by a comma. Returns the row if the change
  // puts one under a key.
  std::optional<Row> encode(const Event& event, SourceRows& source, Buffer& out) const;
  // Appends the event that deletes that row, and a comma.
  void encode_delete(Row row, Buffer& out) const;
  // Appends the object that an insert of that row would hold.
  void encode_row(Row row, Buffer& out) const { write_fields(row, false, out); }

 private:
  struct Mapping {
    std::size_t column;
    const Field* field;
    std::string label;  // "name":
    ValueWriter writer;
    bool identifying;
  };

  void map_field(const Field& field, bool nonfinite_as_null);
  void warn_of_unmapped_columns() const;
  // Whether the update leaves the Feldera row where it is.
  [[nodiscard]] bool keeps_key(const Event& update) const;
  void require_old_key(const Event& event) const;
  void write_event(std::string_view verb, Row row, bool only_identifying, Buffer& out) const;
  void write_fields(Row row, bool only_identifying, Buffer& out) const;
  [[noreturn]] void refuse_value(const Mapping& mapping, Row row, std::string_view problem,
                                 std::string_view fix) const;

  std::shared_ptr<const Table> shape_;
  const InputTable& target_;
  std::vector<Mapping> mappings_;
  bool within_source_key_ = false;
};

}  // namespace tidemark::feldera
