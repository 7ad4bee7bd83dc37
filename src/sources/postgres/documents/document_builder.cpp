#include "sources/postgres/documents/document_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "core/packed_row.h"
#include "core/text.h"

namespace tidemark::postgres {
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

Result DocumentBuilder::run(const std::string& query, const std::vector<std::string>& parameters,
                            const std::function<void(Row)>& on_row) {
  try {
    // A query takes its locks before it gives a row.
    Result end{nullptr};
    queries_.until_locks_are_free([&] { end = queries_.query_each(query, parameters, on_row); },
                                  kNoTimeout);
    return end;
  } catch (const SqlError& error) {
    throw StopError{fmt::format("a query under [documents] fails: {}", error.message()),
                    "correct it, or the data that it trips over"};
  }
}

void DocumentBuilder::build(const Document& document, Spool& keys, const Output& out) {
  for (auto page = next_page(keys); !page.empty(); page = next_page(keys)) {
    std::ranges::sort(page);
    page.erase(std::ranges::unique(page).begin(), page.end());
    build_page(document, page, out);
  }
}

void DocumentBuilder::build_page(const Document& document, const std::vector<std::string>& keys,
                                 const Output& out) {
  const Table& shape = *document.shape;
  Spool rows{scratch_dir_};
  std::unordered_set<std::string> found;
  bool is_ambiguous = false;
  const Result end = run(document.config->query, as_arrays(keys), [&](Row row) {
    if (row.size() != shape.columns.size() || is_ambiguous) return;
    is_ambiguous =
        !found.insert(pack(row, document.root_key)).second || found.size() > keys.size() ||
        !std::ranges::all_of(shape.key, [row](std::size_t i) { return row[i].has_text(); });
    rows.add(pack(row));
  });
  if (signature_of(end) != document.signature || origins_of(end) != document.origins) {
    throw RetryError{fmt::format("the columns of document {} have changed", shape.name.text())};
  }
  if (is_ambiguous) {
    throw StopError{fmt::format("the query of document {} gave two rows for one key, or rows for "
                                "keys that it was not given",
                                shape.name.text()),
                    "gather the many rows of a join with jsonb_agg, and select by the root's key"};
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
    run(link.query, as_arrays(page), [&](Row key) {
      if (std::ranges::all_of(key, &Value::has_text)) on_key(pack(key));
    });
  }
}

void DocumentBuilder::list_all_keys(const Table& root,
                                    const std::function<void(std::string)>& on_key) {
  std::vector<std::string> names;
  names.reserve(root.key.size());
  for (const std::size_t i : root.key) names.push_back(quote_identifier(root.columns[i].name));
  run(fmt::format("SELECT {} FROM {}{}", join(names), root.partitioned ? "" : "ONLY ",
                  root.name.sql()),
      {}, [&](Row key) { on_key(pack(key)); });
}

}  // namespace tidemark::postgres
