#include "sources/documents/document_refresher.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "core/packed_row.h"

namespace tidemark {
namespace {

// Beyond this a key may be built twice, which is only wasteful.
constexpr std::size_t kMostKeyBytesRemembered = 2 * kMiB;

// The packed values of the link's columns in `row`. Empty if one is NULL, and so joins to nothing.
std::optional<std::string> link_values(const JoinedDocument& document, const DocumentLink& link,
                                       const Event& event, Row row) {
  std::string packed;
  for (const std::string& name : link.columns) {
    const auto column = event.table->find(name);
    // Without an old row, only the identity's own columns are known not to have changed.
    const bool may_have_moved = column && event.op == Op::Update && event.old_row.empty() &&
                                std::ranges::count(event.table->key, *column) == 0;
    if (!column || may_have_moved || !row[*column].is_known()) {
      throw UnusableChange{document.shape->name,
                           fmt::format("a change to {} lacks {}, which leads to its documents",
                                       link.table.text(), display_identifier(name))};
    }
    if (!row[*column].has_text()) return std::nullopt;
    pack(row[*column], packed);
  }
  return packed;
}

Transaction refresh_at(const Event& cause) {
  return {.commit_lsn = cause.transaction->commit_lsn,
          .time = cause.transaction->time,
          .source = EventSource::Refresh};
}

}  // namespace

struct DocumentRefresher::Causes {
  std::map<const DocumentLink*, std::set<std::string>> values;
  std::set<Xid> xids;
  const Event* last = nullptr;
  const Event* root_truncate = nullptr;
  bool other_table_truncated = false;
};

void DocumentRefresher::refresh(const Batch& batch, const Route& route, const Output& out) {
  for (const JoinedDocument* const each : documents_) {
    const JoinedDocument& document = *each;
    const TableRoute& table = route.tables[document.shape->id];
    const Causes causes = table.streamed ? find_causes(document, batch, route) : Causes{};
    if (causes.last == nullptr) continue;
    queries().wait_until_visible({causes.xids.begin(), causes.xids.end()});
    rebuild(document, table.operations, causes, out);
  }
}

DocumentQueries& DocumentRefresher::queries() {
  if (!queries_) {
    queries_ = connect_();
    connected_ = Clock::now();
  }
  return *queries_;
}

void DocumentRefresher::build_listed(const Batch& chunk, const Route& route, const Output& out) {
  const Event& first = chunk.events().front();
  const JoinedDocument& document = **std::ranges::find(
      documents_, first.table->id, [](const JoinedDocument* other) { return other->shape->id; });
  Spool keys{config_.source.spill_dir};
  auto batch = std::make_unique<Batch>();
  batch->enter(*first.transaction);
  for (const Event& event : chunk.events()) {
    if (event.op == Op::Read) keys.add(pack(event.new_row, document.root_key));
    if (event.op == Op::Delete || event.op == Op::Truncate) batch->add(event);
  }
  build(document, route.tables[first.table->id].operations, keys,
        {.transaction = first.transaction}, std::move(batch), out);
}

void DocumentRefresher::close_if_old(Instant now) {
  if (now - connected_ > std::chrono::seconds{5}) queries_.reset();
}

DocumentRefresher::Causes DocumentRefresher::find_causes(const JoinedDocument& document,
                                                         const Batch& batch, const Route& route) {
  Causes causes;
  const Lsn loaded_at = route.tables[document.shape->id].skip_below;
  for (const Event& event : batch.events()) {
    const Transaction& transaction = *event.transaction;
    if (event.table == nullptr || !transaction.xid || transaction.commit_lsn < loaded_at ||
        event.position() <= route.held)
      continue;
    const auto [first, last] = document.links.equal_range(event.table->id);
    if (first == last) continue;
    if (event.defect != Defect::None)
      throw UnusableChange{document.shape->name, defect_text(event)};
    causes.last = &event;
    causes.xids.insert(*transaction.xid);
    if (event.op == Op::Truncate && event.table->id == document.root->id) {
      causes.root_truncate = &event;
    } else if (event.op == Op::Truncate) {
      causes.other_table_truncated = true;
    }
    for (auto link = first; link != last; ++link) {
      for (const Row row : {event.old_row, event.new_row}) {
        if (auto values =
                row.empty() ? std::nullopt : link_values(document, link->second, event, row)) {
          causes.values[&link->second].insert(std::move(*values));
        }
      }
    }
  }
  return causes;
}

void DocumentRefresher::rebuild(const JoinedDocument& document, OpSet operations,
                                const Causes& causes, const Output& out) {
  const std::filesystem::path& scratch_dir = config_.source.spill_dir;
  DocumentBuilder builder{queries(), scratch_dir};
  Spool keys{scratch_dir};
  std::unordered_set<std::string> seen;
  std::size_t seen_bytes = 0;
  const auto add_key = [&](std::string key) {
    if (seen.contains(key)) return;
    keys.add(key);
    seen_bytes += key.size() + (2 * sizeof(std::string));
    if (seen_bytes < kMostKeyBytesRemembered) seen.insert(std::move(key));
  };
  for (const auto& [link, values] : causes.values) {
    Spool unfollowed{scratch_dir};
    for (const std::string& value : values)
      link->query.empty() ? add_key(value) : unfollowed.add(value);
    builder.follow(*link, unfollowed, add_key);
  }
  if (causes.other_table_truncated) builder.list_all_keys(document, add_key);

  auto batch = std::make_unique<Batch>();
  if (causes.root_truncate != nullptr && operations.has(Op::Truncate)) {
    batch->enter(refresh_at(*causes.root_truncate));
    batch->add(
        {.op = Op::Truncate, .table = document.shape.get(), .seq = causes.root_truncate->seq});
  }
  build(document, operations, keys, *causes.last, std::move(batch), out);
}

void DocumentRefresher::build(const JoinedDocument& document, OpSet operations, Spool& keys,
                              const Event& cause, std::unique_ptr<Batch> batch, const Output& out) {
  batch->enter(refresh_at(cause));
  DocumentBuilder{queries(), config_.source.spill_dir}.build(document, keys, [&](Op op, Row row) {
    if (op == Op::Delete && !operations.has(op)) return;
    Event event{.op = op, .table = document.shape.get(), .seq = cause.seq};
    (op == Op::Delete ? event.old_row : event.new_row) = row;
    batch->add(event);
    if (!batch->full(config_.batch)) return;
    out(std::exchange(batch, std::make_unique<Batch>()));
    batch->enter(refresh_at(cause));
  });
  if (!batch->empty()) out(std::move(batch));
}

}  // namespace tidemark
