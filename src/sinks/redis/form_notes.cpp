#include "sinks/redis/form_notes.h"

#include "os/stored_json.h"

namespace tidemark::redis {
namespace {

constexpr unsigned kFormNotesFormat = 1;

FormNotes::Contents read_form_contents(const stored::Json& document) {
  FormNotes::Contents contents;
  if (!document.contains("contents")) return contents;
  for (const auto& entry : document.at("contents").items()) {
    const stored::Json& fields = entry.value();
    contents[entry.key()] = {fields.at("table").get<std::string>(),
                             fields.at("kinds").get<std::string>(),
                             {fields.at("hidden").get<std::set<std::string>>(),
                              fields.at("included").get<std::set<std::string>>()}};
  }
  return contents;
}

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
                         document.at("forms").get<std::map<std::string, std::string>>(),
                         read_form_contents(document)};
      });
}

void FormNotes::save(const Notes& notes) const {
  stored::Json written = stored::Json::object();
  for (const auto& [glob, content] : contents) {
    written[glob] = {{"table", content.table},
                     {"kinds", content.kinds},
                     {"hidden", content.hidings.hidden},
                     {"included", content.hidings.included}};
  }
  notes.save(stored::text_of(
      kFormNotesFormat,
      {{"server", server}, {"source", source}, {"forms", claims}, {"contents", written}}));
}

}  // namespace tidemark::redis
