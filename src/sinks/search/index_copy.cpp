#include "sinks/search/index_copy.h"

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "format/canonical_json.h"
#include "sinks/keyed/json_row.h"
#include "sinks/search/collection_text.h"
#include "sinks/search/documents.h"
#include "sinks/search/rebuild.h"

namespace tidemark::search {
namespace {

constexpr std::size_t kIdsAtATime = 1000;

class IndexCopy final : public TableCopy {
 public:
  IndexCopy(std::unique_ptr<Cluster> cluster, std::string index, Claimant claimant,
            Mappings mappings, std::shared_ptr<const Table> shape)
      : cluster_{std::move(cluster)},
        index_{std::move(index)},
        claimant_{std::move(claimant)},
        mappings_{mappings},
        shape_{std::move(shape)},
        sources_{*cluster_, index_},
        text_{shape_->id + 1},
        json_{*shape_} {}

  std::string id_of(Row row) override {
    std::string id;
    write_document_id(*shape_, row, id);
    return key_of(id);
  }

  Row spell(Row row) override {
    if (is_collection()) return json_.of_document(canonical_json(plain_document(*shape_, row)));
    return json_.of_text(text_.of_row(*shape_, row));
  }

  void scan(const OnRow& on_row) override {
    // During a rebuild it is the new index that must be swept.
    const std::string next = Index{*cluster_, index_, claimant_}.our_claim().next;
    Index index{*cluster_, next.empty() ? index_ : rebuilt_name(index_, next), claimant_};
    report_flaws(index, *shape_, mappings_);
    SourceReader sources{*cluster_, index.name()};
    std::vector<std::string> ids;
    const auto read_sources = [&] {
      sources.fetch(std::exchange(ids, {}), [&](const Hit& hit) { give(hit, on_row); });
    };
    for_each_hit(*cluster_, index.name(), index.own_documents(), [&](const Hit& hit) {
      ids.push_back(hit.id);
      if (ids.size() == kIdsAtATime) read_sources();
    });
    read_sources();
  }

  void fetch(const std::vector<std::string>& ids, const OnRow& on_row) override {
    std::vector<std::string> wanted(ids.size());
    std::ranges::transform(ids, wanted.begin(),
                           [this](const std::string& id) { return document_id(id); });
    sources_.fetch(wanted, [&](const Hit& hit) { give(hit, on_row); });
  }

 private:
  [[nodiscard]] bool is_collection() const { return shape_->dialect == Dialect::MongoDb; }

  void give(const Hit& hit, const OnRow& on_row) {
    on_row(key_of(hit.id), is_collection()
                               ? json_.of_document(canonical_json(restored_document(hit.source)))
                               : json_.of_text(text_.from_index(hit.source)));
  }

  [[nodiscard]] std::string document_id(const std::string& id) const {
    if (!is_key(id)) return id.substr(1);
    std::vector<Value> row(shape_->columns.size());
    const std::vector<Value> key = unpack(id);
    for (std::size_t i = 0; i < key.size(); ++i) row[shape_->key[i]] = key[i];
    std::string written;
    write_document_id(*shape_, row, written);
    return written;
  }

  [[nodiscard]] std::string key_of(const std::string& written) const {
    std::string key;
    std::size_t parts = 0;
    for (std::size_t start = 0; start <= written.size() && parts < shape_->key.size(); ++parts) {
      const std::size_t end = shape_->key.size() > 1
                                  ? std::min(written.find(':', start), written.size())
                                  : written.size();
      pack(Value{percent_decode(std::string_view{written}.substr(start, end - start)).value_or("")},
           key);
      start = end + 1;
    }
    const bool is_ours = written.find('\0') == std::string::npos && document_id(key) == written &&
                         parts == shape_->key.size();
    return is_ours && !written.starts_with("%%") ? key : '?' + written;
  }

  std::unique_ptr<Cluster> cluster_;
  std::string index_;
  Claimant claimant_;
  Mappings mappings_;
  std::shared_ptr<const Table> shape_;
  SourceReader sources_;
  DocumentText text_;
  JsonRow json_;
};

}  // namespace

std::unique_ptr<TableCopy> read_index(std::unique_ptr<Cluster> cluster, std::string index,
                                      Claimant claimant, Mappings mappings,
                                      std::shared_ptr<const Table> shape) {
  return std::make_unique<IndexCopy>(std::move(cluster), std::move(index), std::move(claimant),
                                     mappings, std::move(shape));
}

}  // namespace tidemark::search
