#include "sources/postgres/documents/document_refresher.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "core/packed_row.h"
#include "sources/postgres/server.h"

namespace tidemark {
namespace {

// Beyond this a key may be built twice, which is only wasteful.
constexpr std::size_t kMostKeyBytesRemembered = 2 * kMiB;

// Nothing if the link is null, and so leads nowhere.
std::optional<std::string> link_values(const DocumentLink& link, const Event& event, Row row) {
  std::string packed;
  for (const std::string& name : link.columns) {
    const auto column = event.table->find(name);
    // Without an old row, only the identity's own columns are known not to have changed.
    const bool may_have_moved = column && event.op == Op::Update && event.old_row.empty() &&
                                std::ranges::count(event.table->key, *column) == 0;
    if (!column || may_have_moved || !row[*column].is_known()) {
      throw GapError{fmt::format("a change to {} lacks {}, which leads to its documents",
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
          .is_load = true,
          .is_refresh = true};
}

}  // namespace

struct DocumentRefresher::Causes {
  std::map<const DocumentLink*, std::set<std::string>> values;
  std::set<Xid> xids;
  const Event* last = nullptr;
  const Event* root_truncate = nullptr;
  bool other_table_truncated = false;
};

DocumentRefresher::DocumentRefresher(const Config& config, std::span<const Document> documents,
                                     const Route& route, std::stop_token stop)
    : config_{config}, route_{route}, stop_{std::move(stop)} {
  for (const Document& document : documents) {
    if (route.tables[document.shape->id].streamed) documents_.push_back(&document);
  }
}

void DocumentRefresher::refresh(const Batch& batch, const Output& out) {
  for (const Document* const document : documents_) {
    const Causes causes = find_causes(*document, batch);
    if (causes.last == nullptr) continue;
    postgres::wait_until_visible(queries(), {causes.xids.begin(), causes.xids.end()}, stop_);
    rebuild(*document, causes, out);
  }
}

const Document* DocumentRefresher::find(const Table& table) const {
  const auto found = std::ranges::find(
      documents_, table.id, [](const Document* document) { return document->shape->id; });
  return found == documents_.end() ? nullptr : *found;
}

postgres::Connection& DocumentRefresher::queries() {
  if (!queries_) {
    queries_ = std::make_unique<postgres::Connection>(
        connect_for_documents(config_.source.endpoint, stop_));
    connected_ = Clock::now();
  }
  return *queries_;
}

void DocumentRefresher::build_listed(const Batch& chunk, const Output& out) {
  const Event& first = chunk.events().front();
  const Document& document = *find(*first.table);
  Spool keys{config_.source.spill_dir};
  auto batch = std::make_unique<Batch>();
  batch->enter(*first.transaction);
  for (const Event& event : chunk.events()) {
    if (event.op == Op::Read) keys.add(pack(event.new_row, document.root_key));
    if (event.op == Op::Delete || event.op == Op::Truncate) batch->add(event);
  }
  build(document, keys, {.transaction = first.transaction}, std::move(batch), out);
}

void DocumentRefresher::close_if_old(Instant now) {
  if (now - connected_ > std::chrono::seconds{5}) queries_.reset();
}

DocumentRefresher::Causes DocumentRefresher::find_causes(const Document& document,
                                                         const Batch& batch) const {
  Causes causes;
  const Lsn loaded_at = route_.tables[document.shape->id].skip_below;
  for (const Event& event : batch.events()) {
    const Transaction& transaction = *event.transaction;
    if (event.table == nullptr || !transaction.xid || transaction.commit_lsn < loaded_at ||
        event.position() <= route_.held)
      continue;
    const auto [first, last] = document.links.equal_range(event.table->id);
    if (first == last) continue;
    causes.last = &event;
    causes.xids.insert(*transaction.xid);
    if (event.op == Op::Truncate && event.table->id == document.root->id) {
      causes.root_truncate = &event;
    } else if (event.op == Op::Truncate) {
      causes.other_table_truncated = true;
    }
    for (auto link = first; link != last; ++link) {
      for (const Row row : {event.old_row, event.new_row}) {
        if (auto values = row.empty() ? std::nullopt : link_values(link->second, event, row)) {
          causes.values[&link->second].insert(std::move(*values));
        }
      }
    }
  }
  return causes;
}

void DocumentRefresher::rebuild(const Document& document, const Causes& causes, const Output& out) {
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
  if (causes.other_table_truncated) builder.list_all_keys(*document.root, add_key);

  auto batch = std::make_unique<Batch>();
  const OpSet operations = route_.tables[document.shape->id].operations;
  if (causes.root_truncate != nullptr && operations.has(Op::Truncate)) {
    batch->enter(refresh_at(*causes.root_truncate));
    batch->add(
        {.op = Op::Truncate, .table = document.shape.get(), .seq = causes.root_truncate->seq});
  }
  build(document, keys, *causes.last, std::move(batch), out);
}

void DocumentRefresher::build(const Document& document, Spool& keys, const Event& cause,
                              std::unique_ptr<Batch> batch, const Output& out) {
  const OpSet operations = route_.tables[document.shape->id].operations;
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
