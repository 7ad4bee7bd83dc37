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

  // Appends none, one or two events, each followed by a comma, and unless `keys` is null, a line of
  // TouchedKeys for each. True if the change puts a row under a key. After RowRefused, what was
  // appended is still whole: at most the delete of the key that the row has left.
  bool encode(const Event& event, SourceRows& source, Buffer& out, Buffer* keys) const;
  // Appends the object that an insert of that row would hold.
  void encode_row(Row row, Buffer& out) const { write_fields(row, false, out); }

 private:
  struct Mapping {
    std::size_t column;
    const Field* field;
    std::string label;  // "name":
    ValueWriter writer;
    bool identifying;
    bool holds_variants;
  };

  void map_field(const Field& field, bool nonfinite_as_null);
  void warn_of_unmapped_columns() const;
  // Whether the update leaves the Feldera row where it is.
  [[nodiscard]] bool keeps_key(const Event& update) const;
  void require_old_key(const Event& event) const;
  void write_delete(Row row, Buffer& out, Buffer* keys) const;
  void write_event(std::string_view verb, Row row, Buffer& out, Buffer* keys) const;
  void write_key_line(Row row, Buffer* keys) const;
  void write_fields(Row row, bool only_identifying, Buffer& out) const;
  [[nodiscard]] std::string describe_value(const Mapping& mapping, Row row,
                                           std::string_view problem) const;

  std::shared_ptr<const Table> shape_;
  const InputTable& target_;
  std::string key_line_start_;
  std::vector<Mapping> mappings_;
  bool within_source_key_ = false;
};

}  // namespace tidemark::feldera
