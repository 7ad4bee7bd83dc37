#pragma once

#include <map>
#include <string>

#include "core/definitions.h"
#include "pgwire/connection.h"

namespace tidemark::replica {

// Servers of two versions spell one definition differently, so the source is compared with itself.
std::string digest_of(const Definition& object);

// The types, functions, sequences and views that full copies have made. No others are ever altered
// or dropped. The list is a table of the destination, and so is committed with what it lists.
class MadeObjects {
 public:
  MadeObjects(postgres::Connection& sql, const TableName& progress_table);

  // By name, the digest that each was made from.
  [[nodiscard]] const std::map<std::string, std::string>& all() const { return digests_; }
  [[nodiscard]] bool contains(const std::string& name) const { return digests_.contains(name); }
  [[nodiscard]] bool is_made_from(const Definition& object) const;
  void enter(const Definition& object);
  void remove(const std::string& name);

 private:
  postgres::Connection& sql_;
  TableName table_;
  bool has_table_ = false;
  std::map<std::string, std::string> digests_;
};

}  // namespace tidemark::replica
