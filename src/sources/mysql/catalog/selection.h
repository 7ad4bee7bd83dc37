#pragma once

#include "config/config.h"
#include "sources/mysql/catalog/ledger.h"

namespace tidemark::mysql {

// Which tables the config means.
class Selection {
 public:
  explicit Selection(const Config& config);

  // Sinks get it.
  [[nodiscard]] bool lists(const TableName& name) const;
  // Or a document reads it.
  [[nodiscard]] bool needs(const TableName& name) const;
  [[nodiscard]] bool excludes(const TableName& name) const;
  // Those that it gives by name, and not by a pattern.
  [[nodiscard]] const std::set<TableName>& named() const { return named_; }
  // Some rule, or the outbox, follows columns through renames.
  [[nodiscard]] bool follows_names() const { return !hiding_rules_.empty() || config_.outbox; }
  [[nodiscard]] bool follows_names_of(const Table& shape) const;

  // Whether the tables must be surveyed again before the stream passes it. `known` are those that
  // the catalog was read for.
  [[nodiscard]] bool is_affected_by(const Effect& effect, const Ledger& ledger,
                                    const std::map<TableName, CatalogTable>& known) const;

  // A table as the ledger has it.
  [[nodiscard]] std::shared_ptr<Table> shape_of(const KnownTable& table, Dialect dialect) const;
  // For a shape of that table whose columns have their numbers.
  void identify(const KnownTable& table, Table& shape) const;

 private:
  const Config& config_;
  std::set<TableName> named_;
  std::set<TableName> joined_;
  std::vector<ShapeRule> hiding_rules_;
};

}  // namespace tidemark::mysql
