#include "sinks/feldera/undo.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <unordered_map>

#include "core/units.h"
#include "os/log.h"
#include "os/record_file.h"
#include "sinks/feldera/canonical.h"
#include "sinks/feldera/event_stream.h"
#include "sinks/feldera/queries.h"

namespace tidemark::feldera {
namespace {

// The table is read once for each such share of its touched keys.
constexpr std::size_t kMostKeyBytes = 16 * kMiB;
constexpr std::size_t kOverheadPerKey = 100;

class TableUndo {
 public:
  TableUndo(Api& api, Uplink& uplink, const InputTable& table,
            const std::filesystem::path& scratch_dir, const std::function<void()>& on_progress)
      : api_{api},
        table_{table},
        on_progress_{on_progress},
        old_rows_{scratch_dir},
        out_{uplink, table, on_progress} {}

  void run(const TouchedKeys& touched) {
    touched.for_each(table_.name.text, 0, [this](std::string_view key) {
      if (key.empty()) {
        restores_all_rows_ = true;
      } else if (keys_.emplace(canonical_key(key, table_), key).second) {
        key_bytes_ += (2 * key.size()) + kOverheadPerKey;
      }
      if (key_bytes_ >= kMostKeyBytes) restore_keys();
    });
    restore_keys();
    out_.flush();
  }

 private:
  // Nothing is deleted until the list of old rows is known to be whole.
  void restore_keys() {
    std::vector<const Field*> fields;
    fields.reserve(table_.fields.size());
    for (const Field& field : table_.fields) fields.push_back(&field);
    for_each_row(api_, table_, fields, [this](std::string_view row) {
      if (keys_.erase(canonical_key(row, table_)) > 0 || restores_all_rows_) old_rows_.append(row);
      on_progress_();
    });
    old_rows_.seek(0);
    while (const auto row = old_rows_.read_next()) out_.add("insert", *row);
    for (const auto& [canonical_text, key] : keys_) out_.add("delete", key);
    old_rows_.truncate(0);
    keys_.clear();
    key_bytes_ = 0;
    restores_all_rows_ = false;
  }

  Api& api_;
  const InputTable& table_;
  const std::function<void()>& on_progress_;
  // Each as it was sent, by its canonical text.
  std::unordered_map<std::string, std::string> keys_;
  std::size_t key_bytes_ = 0;
  bool restores_all_rows_ = false;
  RecordFile old_rows_;
  EventStream out_;
};

RetryError cannot_undo(std::string_view why) {
  return RetryError{fmt::format(
      "a Feldera transaction is open that may hold half a source transaction, and {}; unless it "
      "is another writer's, restart the Feldera pipeline, which discards it",
      why)};
}

}  // namespace

void undo_transaction(Api& api, Uplink& uplink, TouchedKeys& touched,
                      const std::vector<InputTable>& inputs,
                      const std::filesystem::path& scratch_dir,
                      const std::function<void()>& on_progress) {
  if (!touched.subject().is_whole) throw cannot_undo("there is no record here of what it holds");
  const std::set<std::string> names = touched.tables();
  std::vector<const InputTable*> tables;
  for (const InputTable& table : inputs) {
    if (!names.contains(table.name.text)) continue;
    if (!table.has_key() || !table.is_queryable()) {
      throw cannot_undo(fmt::format("the old rows of table {} cannot be read by key",
                                    display_identifier(table.name.text)));
    }
    tables.push_back(&table);
  }
  if (!tables.empty()) {
    log::info("undoing the open Feldera transaction, whose source transaction is not complete");
    uplink.wait_for_earlier_commits();
  }
  for (const InputTable* const table : tables) {
    uplink.cover(*table);
    TableUndo{api, uplink, *table, scratch_dir, on_progress}.run(touched);
  }
  uplink.commit();
  touched.clear();
}

}  // namespace tidemark::feldera
