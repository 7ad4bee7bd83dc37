#include "sinks/search/written_indexes.h"

#include "os/stored_json.h"

namespace tidemark::search {
namespace {

constexpr unsigned kWrittenFormat = 1;

}  // namespace

WrittenIndexes::WrittenIndexes(Notes notes, std::string server, std::set<std::string> presumed)
    : notes_{std::move(notes)}, server_{std::move(server)}, names_{std::move(presumed)} {
  const std::optional<std::string> text = notes_.load();
  if (!text) {
    save();
    return;
  }
  names_ = stored::parse(*text, notes_.place, kWrittenFormat, "delete it",
                         [this](const stored::Json& document) {
                           return document.value("server", "") == server_
                                      ? document.at("indexes").get<std::set<std::string>>()
                                      : std::set<std::string>{};
                         });
}

void WrittenIndexes::add(const std::set<std::string>& indexes) {
  const std::size_t before = names_.size();
  names_.insert(indexes.begin(), indexes.end());
  if (names_.size() > before) save();
}

void WrittenIndexes::save() const {
  notes_.save(stored::text_of(kWrittenFormat, {{"server", server_}, {"indexes", names_}}));
}

}  // namespace tidemark::search
