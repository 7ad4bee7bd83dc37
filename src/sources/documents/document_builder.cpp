#include "sources/documents/document_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "core/packed_row.h"
#include "core/text.h"

namespace tidemark {
namespace {

constexpr std::size_t kKeysPerQuery = 5000;

std::vector<std::string> next_page(Spool& keys) {
  std::vector<std::string> page;
  for (std::size_t bytes = 0; page.size() < kKeysPerQuery && bytes < kMiB;
       bytes += page.back().size()) {
    const auto key = keys.next();
    if (!key) break;
    page.emplace_back(*key);
  }
  return page;
}

}  // namespace

void DocumentBuilder::build(const JoinedDocument& document, Spool& keys, const Output& out) {
  for (auto page = next_page(keys); !page.empty(); page = next_page(keys)) {
    std::ranges::sort(page);
    page.erase(std::ranges::unique(page).begin(), page.end());
    build_page(document, page, out);
  }
}

void DocumentBuilder::build_page(const JoinedDocument& document,
                                 const std::vector<std::string>& keys, const Output& out) {
  const Table& shape = *document.shape;
  Spool rows{scratch_dir_};
  std::unordered_set<std::string> found;
  bool is_ambiguous = false;
  queries_.select(document, keys, [&](Row row) {
    if (row.size() != shape.columns.size() || is_ambiguous) return;
    is_ambiguous =
        !found.insert(pack(row, document.root_key)).second || found.size() > keys.size() ||
        !std::ranges::all_of(shape.key, [row](std::size_t i) { return row[i].has_text(); });
    rows.add(pack(row));
  });
  if (is_ambiguous) {
    throw StopError{fmt::format("the query of document {} gave two rows for one key, or rows for "
                                "keys that it was not given",
                                shape.name.text()),
                    "gather the many rows of a join into JSON, and select by the root's key"};
  }
  // Deletes first: a key that we asked for can equal one that came back spelled another way.
  std::vector<Value> deleted(shape.columns.size(), Value{Value::Kind::Absent});
  for (const std::string& key : keys) {
    if (found.contains(key)) continue;
    const std::vector<Value> values = unpack(key);
    for (std::size_t i = 0; i < values.size(); ++i) deleted[document.root_key[i]] = values[i];
    out(Op::Delete, deleted);
  }
  while (const auto row = rows.next()) out(Op::Read, unpack(*row));
}

void DocumentBuilder::follow(const DocumentLink& link, Spool& values,
                             const std::function<void(std::string)>& on_key) {
  for (auto page = next_page(values); !page.empty(); page = next_page(values)) {
    queries_.follow(link, page, [&](Row key) {
      if (std::ranges::all_of(key, &Value::has_text)) on_key(pack(key));
    });
  }
}

void DocumentBuilder::list_all_keys(const JoinedDocument& document,
                                    const std::function<void(std::string)>& on_key) {
  queries_.list_keys(document, [&](Row key) { on_key(pack(key)); });
}

}  // namespace tidemark
