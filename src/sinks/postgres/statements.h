#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/event.h"
#include "pgwire/statement_queue.h"
#include "sinks/postgres/target.h"

namespace tidemark::replica {

// The SQL that writes one shape of one table to its target. Values are always parameters.
class Statements {
 public:
  // Every write of a row sets the `withheld` columns to their defaults. A backfill's alone would
  // not do, since it leaves a row to the stream if the stream has a newer one.
  Statements(const Table& shape, Target target, const std::set<std::string>& withheld);

  [[nodiscard]] const Table& shape() const { return *shape_; }
  // Some constraint or trigger could tell if the rows' changes were merged or reordered.
  [[nodiscard]] bool needs_order() const { return needs_order_; }
  // Some column outside the key can be changed only by deleting its row.
  [[nodiscard]] bool has_fixed_columns() const;
  [[nodiscard]] const Target& target() const { return target_; }

  struct Cut {
    std::size_t column;
    std::string how;
  };
  // A value of the row that its column would not keep whole, though the server may not say so.
  [[nodiscard]] std::optional<Cut> find_cut(Row row) const;
  [[nodiscard]] const Target::Field& field(std::size_t column) const;

  // Not where only the leaves have the key, since one of them would not notice another's row.
  [[nodiscard]] bool can_copy() const { return target_.leaf_keys.empty() || shape_->key.empty(); }
  // Whole rows that the target lacks. The queue must be drained.
  void copy(postgres::Connection& sql, std::span<const Row> rows) const;
  // Whole rows with distinct keys, whether the target has them or not.
  void upsert(postgres::StatementQueue& queue, std::span<const Row> rows) const;
  void remove(postgres::StatementQueue& queue, std::span<const Row> rows) const;

  // Queues one update or delete, unmerged. The queue reports a miss for an update that finds no
  // row.
  void change(postgres::StatementQueue& queue, const Event& event) const;

  // Those of the withheld columns that the target has, and does not generate.
  [[nodiscard]] const std::vector<std::string>& cleared() const { return cleared_; }
  // Resets `column` to its default in the row that has the key of `row`.
  void clear(postgres::StatementQueue& queue, const std::string& column, Row row) const;

 private:
  [[nodiscard]] std::string name(std::size_t column) const;
  [[nodiscard]] std::string rows_from_arrays(const std::vector<std::size_t>& columns) const;
  [[nodiscard]] std::string all_equal(const std::vector<std::size_t>& columns) const;
  [[nodiscard]] std::string assignments(std::string_view from) const;
  [[nodiscard]] std::string conflict_clause() const;
  std::string match(postgres::StatementQueue& queue, Row row, std::size_t& parameters) const;

  std::shared_ptr<const Table> shape_;
  Target target_;
  bool needs_order_;
  // The columns that the target does not generate.
  std::vector<std::size_t> written_;
  // Those of them that are identities outside the key, and those that may cut a value.
  std::vector<std::size_t> fixed_;
  std::vector<std::size_t> may_cut_;
  std::vector<std::string> cleared_;
  std::string copy_;
  // Empty if ON CONFLICT cannot be used.
  std::string upsert_one_;
  std::string upsert_many_;
  std::string remove_many_;
  std::string remove_outdated_;
};

// Empties the tables in one statement, so that foreign keys between them hold.
std::string truncate_statement(const std::vector<const Target*>& tables);

}  // namespace tidemark::replica
