#include "sinks/search/written_indexes.h"

#include <tuple>
#include <utility>

#include "os/stored_json.h"

namespace tidemark::search {
namespace {

constexpr unsigned kWrittenFormat = 1;

WrittenIndexes::Contents read_index_contents(const stored::Json& document) {
  WrittenIndexes::Contents contents;
  if (!document.contains("contents")) return contents;
  for (const auto& entry : document.at("contents").items()) {
    const stored::Json& fields = entry.value();
    contents[entry.key()] = {fields.at("table").get<std::string>(),
                             fields.at("sink").get<std::string>(),
                             {fields.at("hidden").get<std::set<std::string>>(),
                              fields.at("included").get<std::set<std::string>>()}};
  }
  return contents;
}

}  // namespace

WrittenIndexes::WrittenIndexes(Notes notes, std::string server, std::set<std::string> presumed)
    : notes_{std::move(notes)}, server_{std::move(server)}, names_{std::move(presumed)} {
  const std::optional<std::string> text = notes_.load();
  if (!text) {
    save();
    return;
  }
  std::tie(names_, contents_) = stored::parse(
      *text, notes_.place, kWrittenFormat, "delete it", [this](const stored::Json& document) {
        using Found = std::pair<std::set<std::string>, Contents>;
        if (document.value("server", "") != server_) return Found{};
        return Found{document.at("indexes").get<std::set<std::string>>(),
                     read_index_contents(document)};
      });
}

void WrittenIndexes::add(const Contents& indexes) {
  Contents merged = indexes;
  for (auto& [index, content] : merged) {
    const auto before = contents_.find(index);
    if (before != contents_.end()) content.hidings.loosen_to(before->second.hidings);
  }
  settle(merged);
}

void WrittenIndexes::settle(const Contents& indexes) {
  bool has_changed = false;
  for (const auto& [index, content] : indexes) {
    names_.insert(index);
    has_changed = std::exchange(contents_[index], content) != content || has_changed;
  }
  if (has_changed) save();
}

void WrittenIndexes::forget_content(const std::string& index) {
  if (contents_.erase(index) > 0) save();
}

void WrittenIndexes::save() const {
  stored::Json contents = stored::Json::object();
  for (const auto& [index, content] : contents_) {
    contents[index] = {{"table", content.table},
                       {"sink", content.sink},
                       {"hidden", content.hidings.hidden},
                       {"included", content.hidings.included}};
  }
  notes_.save(stored::text_of(kWrittenFormat,
                              {{"server", server_}, {"indexes", names_}, {"contents", contents}}));
}

}  // namespace tidemark::search
