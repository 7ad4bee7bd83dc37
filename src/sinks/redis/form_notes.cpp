#include "sinks/redis/form_notes.h"

#include "os/stored_json.h"

namespace tidemark::redis {
namespace {

constexpr unsigned kFormNotesFormat = 1;

}  // namespace

std::optional<FormNotes> FormNotes::load(const Notes& notes) {
  const std::optional<std::string> text = notes.load();
  if (!text) return std::nullopt;
  return stored::parse(
      *text, notes.place, kFormNotesFormat,
      "delete it, and set shared = true in the sink if others write keys of the same form",
      [](const stored::Json& document) {
        // A sink of another kind may have had this name.
        if (!document.contains("forms")) return FormNotes{};
        return FormNotes{document.at("server").get<std::string>(),
                         document.at("source").get<std::string>(),
                         document.at("forms").get<std::map<std::string, std::string>>()};
      });
}

void FormNotes::save(const Notes& notes) const {
  notes.save(stored::text_of(kFormNotesFormat,
                             {{"server", server}, {"source", source}, {"forms", claims}}));
}

}  // namespace tidemark::redis
