#include "core/batch.h"

#include <cstring>

#include "core/error.h"

namespace tidemark {

void Batch::add(const Event& event) {
  ensure(!transactions_.empty(), "an event belongs to a transaction");
  note(event);
  events_.push_back({.op = event.op,
                     .defect = event.defect,
                     .is_read_by_key = event.is_read_by_key,
                     .lookup = event.lookup,
                     .table = event.table,
                     .transaction = &transactions_.back(),
                     .seq = event.seq,
                     .old_row = copy(event.old_row),
                     .new_row = copy(event.new_row),
                     .wal_record = event.wal_record});
  if (!event.update_description.empty())
    events_.back().update_description = arena_.copy(event.update_description);
}

void Batch::note(const Event& event) {
  has_defects_ = has_defects_ || event.defect != Defect::None;
  if (event.table == nullptr || event.table == last_table_) return;
  tables_.insert(event.table->shared_from_this());
  last_table_ = event.table;
}

void Batch::borrow(std::shared_ptr<const Batch> lender) {
  lent_footprint_ += lender->footprint();
  lenders_.push_back(std::move(lender));
}

void Batch::add_borrowed(const Event& event) {
  note(event);
  events_.push_back(event);
  if (event.op == Op::Commit) ++commits_;
}

void Batch::add_commit(Lsn end_lsn) {
  add({.op = Op::Commit, .wal_record = end_lsn});
  ++commits_;
}

std::size_t Batch::bytes() const {
  return arena_.used() + (events_.size() * sizeof(Event)) +
         (transactions_.size() * sizeof(Transaction));
}

bool Batch::full(const BatchLimits& limits) const {
  return rows() >= limits.max_rows || bytes() >= limits.max_bytes ||
         (limits.max_transactions && commits_ >= *limits.max_transactions);
}

std::size_t Batch::footprint() const {
  return sizeof(Batch) + lent_footprint_ + arena_.reserved() +
         (events_.capacity() * sizeof(Event)) + (transactions_.size() * sizeof(Transaction));
}

Row Batch::copy(Row row) {
  if (row.empty()) return {};
  std::size_t size = row.size_bytes();
  for (const Value& value : row) size += value.text().size();

  char* const memory = arena_.allocate(size);
  auto* const values = reinterpret_cast<Value*>(memory);
  char* text = memory + row.size_bytes();
  for (std::size_t i = 0; i < row.size(); ++i) {
    const std::string_view source = row[i].text();
    if (row[i].has_text()) {
      std::memcpy(text, source.data(), source.size());
      std::construct_at(values + i, std::string_view{text, source.size()});
      text += source.size();
    } else {
      std::construct_at(values + i, row[i].kind());
    }
  }
  return {values, row.size()};
}

}  // namespace tidemark
