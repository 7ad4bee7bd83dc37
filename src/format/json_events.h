#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/event.h"
#include "format/buffer.h"
#include "format/json_values.h"

namespace tidemark {

// The native event format, as docs/reference/events.md describes it. One thread at a time.
class JsonEventEncoder {
 public:
  // `table_names` gives, by table id, what the events call each table.
  explicit JsonEventEncoder(std::vector<std::string> table_names);

  // Writes one object, with no line break in it or after it.
  void encode(const Event& event, Buffer& out);
  // The `key` member alone. False, having written nothing, where that would be null.
  bool encode_key(const Table& table, Row row, Buffer& out);
  // Writes the row as an event's `new` member would have it.
  void encode_row(const Table& table, Row row, Buffer& out) {
    write_row(row, plan_for(table), out);
  }
  // Writes an event with only `op`, `schema`, `table` and `key`.
  void encode_brief(Op op, const Table& table, Row row, Buffer& out);

 private:
  // What is worked out once for each shape of a table.
  struct ColumnPlan {
    std::string label;  // ,"name":
    JsonValueWriter write;
    bool key_only;
  };
  struct TablePlan {
    std::shared_ptr<const Table> table;
    std::string names;  // ,"schema":…,"table":…
    std::vector<ColumnPlan> columns;
    // The JSON and array columns, whose JSON may not tell one value from another.
    std::vector<std::size_t> ambiguous_columns;
  };

  const TablePlan& plan_for(const Table& table);
  static void write_change(const Event& event, const TablePlan& plan, Buffer& out);
  static bool has_key(const Table& table, Row row);
  static void write_key(Row row, const TablePlan& plan, Buffer& out);
  static void write_row(Row row, const TablePlan& plan, Buffer& out);
  static void write_unchanged(Row row, const TablePlan& plan, Buffer& out);
  static void write_exact(Row old_row, Row new_row, const TablePlan& plan, Buffer& out);
  static bool write_exact_texts(Row row, std::string_view opening, const TablePlan& plan,
                                Buffer& out);
  static void write_member(Row row, std::size_t column, bool first, const TablePlan& plan,
                           Buffer& out);
  void write_trailer(const Event& event, Buffer& out);

  std::vector<std::string> table_names_;
  std::vector<TablePlan> plans_;

  // The parts of the trailer that the latest transaction's events share.
  std::optional<Transaction> described_;
  Buffer before_seq_;
  Buffer after_seq_;
};

struct EncodedPosition {
  bool well_formed = false;
  // Nothing for a load's events.
  std::optional<Position> position;
};

// Reads an event's position back from its encoding, without parsing the row.
EncodedPosition position_of_json_event(std::string_view line);

}  // namespace tidemark
