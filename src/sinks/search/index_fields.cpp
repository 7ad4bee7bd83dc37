#include "sinks/search/index_fields.h"

#include <fmt/core.h>

#include "format/json_text.h"
#include "os/log.h"
#include "sinks/keyed/collection_row.h"
#include "sinks/search/collection_text.h"
#include "sinks/search/mappings.h"

namespace tidemark::search {

std::string remapping_fix(const std::string& index, Mappings mappings) {
  return fmt::format(
      "{}delete index {}, having corrected any template that maps it. It is then made with the "
      "source's types and loaded again. Searches are incomplete meanwhile, and what others wrote "
      "there is lost. While the sink is following, `tidemark reindex` does it with no downtime",
      mappings == Mappings::Dynamic ? R"(remove mappings = "dynamic" from the sink, and )" : "",
      index);
}

void report_flaws(Index& index, const Table& shape, Mappings mappings) {
  for (const Column& column : shape.columns) {
    if (is_document_or_its_id(shape, column)) continue;
    const Json* const field = find_field(index.properties(), column.name);
    const auto flaw = column.key_only || field == nullptr ? std::nullopt : flaw_of(column, *field);
    if (!flaw) continue;
    log::warn_once(
        fmt::format("index {} maps {} ({}) as {}, which {}", index.name(), json_string(column.name),
                    column.type->name, field->value("type", "object"), *flaw),
        remapping_fix(index.name(), mappings));
  }
}

std::set<std::string> outgrown_fields(Index& index, const Table& shape) {
  const auto& kinds = index.our_claim().kinds;
  std::set<std::string> names;
  for (const Column& column : shape.columns) {
    if (is_document_or_its_id(shape, column)) continue;
    const Json* const field = find_field(index.properties(), column.name);
    const std::string wanted = field_kind(mapping_of(column));
    const auto then = kinds.find(column.name);
    if (field == nullptr || then == kinds.end() || then->second == wanted ||
        field_kind(*field) == wanted)
      continue;
    // A field of the user's own choosing stays for as long as it loses nothing.
    if (field_kind(*field) == then->second || flaw_of(column, *field)) names.insert(column.name);
  }
  return names;
}

// A recorded kind says that the field has been accepted, so a template's choice is rebuilt at most
// once.
std::set<std::string> IndexFields::misguessed(const Table& shape) const {
  std::set<std::string> names;
  if (mappings_ == Mappings::Dynamic || !index_.wants_new_fields() ||
      index_.came_with_documents() == false)
    return names;
  for (const Column& column : shape.columns) {
    // A table's JSON would not be searchable at all in a new index.
    if (column.key_only || is_document_or_its_id(shape, column) ||
        (holds_json(column) && !is_joined_) || index_.our_claim().kinds.contains(column.name))
      continue;
    const Json* const field = find_field(index_.properties(), column.name);
    if (field != nullptr && is_guesswork(*field) && flaw_of(column, *field))
      names.insert(column.name);
  }
  return names;
}

std::set<std::string> IndexFields::unfit(const Table& shape) const {
  std::set<std::string> names = outgrown_fields(index_, shape);
  names.merge(misguessed(shape));
  return names;
}

void IndexFields::record_kinds(const Table& shape, const std::set<std::string>& unmapped) {
  const std::set<std::string> to_replace = unfit(shape);
  index_.amend([&](Claim& claim) {
    for (const Column& column : shape.columns) {
      if (is_document_or_its_id(shape, column)) continue;
      const bool is_recorded = claim.kinds.contains(column.name);
      const bool is_contested = unmapped.contains(column.name) && is_recorded;
      // A guess is judged once the sink maps columns itself.
      const bool is_left_to_server = mappings_ == Mappings::Dynamic && !is_recorded;
      if (!to_replace.contains(column.name) && !is_contested && !is_left_to_server)
        claim.kinds[column.name] = field_kind(mapping_of(column));
    }
  });
}

void IndexFields::add_field(const std::string& name, Json mapping, std::set<std::string>& grown) {
  Json* siblings = &index_.properties();
  std::string_view rest = name;
  for (std::size_t dot = rest.find('.'); dot != std::string_view::npos; dot = rest.find('.')) {
    siblings = &(*siblings)[rest.substr(0, dot)]["properties"];
    rest.remove_prefix(dot + 1);
  }
  (*siblings)[rest] = std::move(mapping);
  grown.insert(name.substr(0, name.find('.')));
}

void IndexFields::follow(const Table& shape) {
  if (shape_.get() == &shape) return;
  require_field_names(shape);
  if (index_.our_claim().next.empty()) report_flaws(index_, shape, mappings_);
  maps_columns_ =
      mappings_ == Mappings::Source || (mappings_ == Mappings::Unset && index_.wants_new_fields());
  std::set<std::string> grown;
  json_columns_.clear();
  for (const Column& column : shape.columns) {
    if (column.key_only || is_document_or_its_id(shape, column)) continue;
    if (maps_columns_ && find_field(index_.properties(), column.name) == nullptr) {
      if (is_joined_ && holds_json(column)) {
        index_.amend([&](Claim& claim) { claim.json_columns.insert(column.name); });
      } else {
        add_field(column.name, mapping_of(column), grown);
      }
    }
    if (holds_json(column) && index_.json_columns().contains(column.name))
      json_columns_.insert(column.name);
  }
  const bool needs_own_field =
      !json_columns_.empty() || !index_.tag().empty() || shape.dialect == Dialect::MongoDb;
  if (needs_own_field && !index_.properties().contains(kOwnField))
    add_field(kOwnField, own_field_mapping(), grown);
  // A field whose kind was not recorded first could not be found outgrown after a crash. A kind
  // that was is kept until ours is mapped, since a killed process's request for it may yet arrive.
  record_kinds(shape, grown);
  index_.put_fields(grown);
  record_kinds(shape, {});
  shape_ = shape.shared_from_this();
}

std::string_view IndexFields::document(Row row, DocumentText& text) {
  const bool is_collection = shape_->dialect == Dialect::MongoDb;
  JsonFields fields{index_.properties(), !is_collection || maps_columns_};
  if (is_collection)
    document_ = indexed_document(plain_document(*shape_, row), fields, index_.tag());
  const std::string_view document =
      is_collection
          ? document_
          : text.for_index(text.of_row(*shape_, row), json_columns_, fields, index_.tag());
  index_.put_fields(fields.grown());
  if (fields.taken_out() + fields.unmapped() > 0) {
    log::warn_once(
        fmt::format("index {} stores some members of its JSON without making them searchable, "
                    "because they differ in type from earlier ones, or are too many or too deep",
                    index_.name()),
        is_collection ? "if you search for them, lift them out with compute in the sink's shape"
                      : "if you search for them, select them as columns of their own in the "
                        "document's query");
  }
  return document;
}

}  // namespace tidemark::search
