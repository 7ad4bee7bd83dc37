#pragma once

#include "config/config.h"
#include "sources/mysql/catalog/ledger.h"

namespace tidemark::mysql {

// Decides which tables the config selects, and builds their shapes.
class Selection {
 public:
  explicit Selection(const Config& config);

  // Whether the table is selected for the sinks.
  [[nodiscard]] bool lists(const TableName& name) const;
  // Whether the table is listed, or a document reads it.
  [[nodiscard]] bool needs(const TableName& name) const;
  [[nodiscard]] bool excludes(const TableName& name) const;
  // The tables that the config names exactly, and not by a pattern.
  [[nodiscard]] const std::set<TableName>& named() const { return named_; }
  // Some rule, or the outbox, follows columns through renames.
  [[nodiscard]] bool follows_names() const { return !hiding_rules_.empty() || config_.outbox; }
  [[nodiscard]] bool follows_names_of(const Table& shape) const;

  // Whether the tables must be surveyed again before the stream passes the effect. `known` are
  // those that the catalog was read for.
  [[nodiscard]] bool is_affected_by(const Effect& effect, const Ledger& ledger,
                                    const std::map<TableName, CatalogTable>& known) const;

  // A table as the ledger has it.
  [[nodiscard]] std::shared_ptr<Table> shape_of(const KnownTable& table, Dialect dialect) const;
  // Adds former names and column identities to a shape of that table, whose columns must have their
  // numbers.
  void identify(const KnownTable& table, Table& shape) const;

 private:
  const Config& config_;
  std::set<TableName> named_;
  std::set<TableName> joined_;
  std::vector<ShapeRule> hiding_rules_;
};

}  // namespace tidemark::mysql
