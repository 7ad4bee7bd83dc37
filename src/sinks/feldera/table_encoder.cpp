#include "sinks/feldera/table_encoder.h"

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "format/json_text.h"
#include "format/malformed_value.h"
#include "os/log.h"
#include "sinks/feldera/matching.h"
#include "sinks/feldera/touched_keys.h"
#include "sinks/feldera/type_fit.h"
#include "sinks/feldera/variant.h"

namespace tidemark::feldera {
namespace {

constexpr std::size_t kLongestKeyShown = 100;

void require_fit(const Table& shape, const Column& column, const InputTable& target,
                 const Field& field) {
  const Fit verdict = fit(column, field.type);
  if (verdict == Fit::Always) return;
  const std::string from = fmt::format("{}.{} ({})", shape.name.text(),
                                       display_identifier(column.name), column.type->name);
  const std::string to = fmt::format("{} is {}", describe_field(target, field), field.type.text());
  if (verdict == Fit::DependsOnValue) {
    log::warn_once(
        fmt::format(
            "{}, and {} declares no precision; a value that does not fit will stop the pipeline",
            to, from),
        "declare it as VARCHAR, or give the source column a precision");
    return;
  }
  throw StopError{
      fmt::format("{}, which {} {}", to,
                  verdict == Fit::LosesDigits ? "would lose digits of" : "cannot hold", from),
      fmt::format("declare it as {}", natural_type(column, field.in_key).text())};
}

}  // namespace

TableEncoder::TableEncoder(std::shared_ptr<const Table> shape, const InputTable& target,
                           bool nonfinite_as_null)
    : shape_{std::move(shape)},
      target_{target},
      key_line_start_{TouchedKeys::line_start(target.name.text)} {
  for (const Field& field : target.fields) map_field(field, nonfinite_as_null);
  warn_of_unmapped_columns();

  const auto in_source_key = [this](const Mapping& mapping) {
    return std::ranges::count(shape_->key, mapping.column) > 0;
  };
  const auto in_feldera_key = [this](std::size_t column) {
    return std::ranges::any_of(
        mappings_, [&](const Mapping& m) { return m.column == column && m.identifying; });
  };
  within_source_key_ = std::ranges::all_of(
      mappings_, [&](const Mapping& m) { return !m.identifying || in_source_key(m); });
  if (target.has_key() &&
      (shape_->key.empty() || !std::ranges::all_of(shape_->key, in_feldera_key))) {
    log::warn_once(
        fmt::format("the key of Feldera table {} is not the key of {}; rows that share it would "
                    "overwrite each other",
                    display_identifier(target.name.text), shape_->name.text()),
        "give both the same key, unless Feldera's is unique at the source too");
  }
}

void TableEncoder::map_field(const Field& field, bool nonfinite_as_null) {
  const std::string name = describe_field(target_, field);
  if (field.lateness) {
    log::warn_once(
        name + " has LATENESS, so Feldera discards loaded, replayed or changed rows that are late",
        "remove LATENESS, unless such rows may be lost");
  }
  const auto index = match_column(*shape_, target_, field);
  if (!index) {
    const std::string cause = fmt::format("{} has no source in {}", name, shape_->name.text());
    if (field.in_key || (!field.type.nullable && !field.has_default)) {
      throw StopError{
          cause + ", and is NOT NULL",
          "remove it, make it nullable, or add that column to the source and its publication"};
    }
    log::warn_once(
        cause, "remove it from the program, or add that column to the source and its publication");
    return;
  }
  const Column& column = shape_->columns[*index];
  require_fit(*shape_, column, target_, field);
  mappings_.push_back({*index, &field, json_string(field.name.text) + ':',
                       ValueWriter{*column.type, field.type, nonfinite_as_null, field.in_key},
                       field.in_key || !target_.has_key(),
                       field.type.innermost().name == "VARIANT"});
}

// Feldera would silently ignore the columns that its table lacks.
void TableEncoder::warn_of_unmapped_columns() const {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < shape_->columns.size(); ++i) {
    if (std::ranges::count(mappings_, i, &Mapping::column) == 0) {
      names.push_back(display_identifier(shape_->columns[i].name));
    }
  }
  if (names.empty()) return;
  log::warn_once(
      fmt::format("Feldera table {} lacks these columns of {}, which are left out: {}",
                  display_identifier(target_.name.text), shape_->name.text(), join(names)),
      "add them as `tidemark feldera-sql` prints them, or exclude them in the sink's shape");
}

std::vector<std::pair<std::size_t, const Field*>> TableEncoder::mapped_fields() const {
  std::vector<std::pair<std::size_t, const Field*>> fields;
  fields.reserve(mappings_.size());
  for (const Mapping& mapping : mappings_) fields.emplace_back(mapping.column, mapping.field);
  return fields;
}

std::optional<StopError> TableEncoder::identity_problem() const {
  if (shape_->logs_whole_rows || within_source_key_) return std::nullopt;
  return StopError{
      fmt::format("the {} of {} does not cover the key of Feldera table {}",
                  shape_->dialect == Dialect::MongoDb ? "change stream" : "replica identity",
                  shape_->name.text(), display_identifier(target_.name.text)),
      "give both the same key, or " + whole_rows_fix(*shape_)};
}

bool TableEncoder::encode(const Event& event, SourceRows& source, Buffer& out, Buffer* keys) const {
  const bool changes_a_row = event.op == Op::Update || event.op == Op::Delete;
  if (changes_a_row) require_old_key(event);
  const bool stays = event.op == Op::Update && keeps_key(event);
  if (changes_a_row && !stays) write_delete(event.old_row, out, keys);
  if (event.op == Op::Delete) return false;

  std::vector<std::size_t> holes;
  // Feldera would write the default in place of an omitted column.
  bool can_patch = stays;
  for (const Mapping& mapping : mappings_) {
    if (event.new_row[mapping.column].is_known()) continue;
    holes.push_back(mapping.column);
    can_patch = can_patch && !mapping.field->has_default && !mapping.identifying;
  }
  if (!holes.empty() && can_patch) {
    write_event("update", event.new_row, out, keys);
    return false;
  }
  if (const std::optional<Row> row = source.complete(event, holes)) {
    write_event("insert", *row, out, keys);
  } else if (std::ranges::all_of(mappings_, [&](const Mapping& mapping) {
               return !mapping.identifying || event.new_row[mapping.column].is_known();
             })) {
    // A row that is gone now may have been there for an earlier process that sent this change.
    write_key_line(event.new_row, keys);
  }
  return true;
}

// A row whose key Feldera cannot hold never got there, so there is nothing to delete.
void TableEncoder::write_delete(Row row, Buffer& out, Buffer* keys) const {
  try {
    write_event("delete", row, out, keys);
  } catch (const RowRefused& refusal) {
    log::debug("leaving out a delete: {}", refusal.cause());
  }
}

bool TableEncoder::keeps_key(const Event& update) const {
  if (update.old_row.empty()) return true;
  return target_.has_key() && std::ranges::all_of(mappings_, [&](const Mapping& mapping) {
           return !mapping.identifying ||
                  update.old_row[mapping.column].text() == update.new_row[mapping.column].text();
         });
}

// An update without an old row says that the source's key did not change, and nothing more.
void TableEncoder::require_old_key(const Event& event) const {
  const auto is_carried = [&](const Mapping& mapping) {
    return !mapping.identifying || event.old_row[mapping.column].is_known();
  };
  if (event.old_row.empty() ? within_source_key_ && target_.has_key()
                            : std::ranges::all_of(mappings_, is_carried))
    return;
  throw UnusableChange{
      shape_->name,
      fmt::format("the {} of {} that commits at {} does not say which row of Feldera table {} it "
                  "changed, because the replica identity did not cover that table's key",
                  op_name(event.op), shape_->name.text(), event.transaction->commit_lsn.text(),
                  display_identifier(target_.name.text))};
}

void TableEncoder::write_event(std::string_view verb, Row row, Buffer& out, Buffer* keys) const {
  const std::size_t before = out.size();
  try {
    out.append("{\"");
    out.append(verb);
    out.append("\":");
    write_fields(row, verb == "delete", out);
    out.append("},");
  } catch (const RowRefused&) {
    out.shrink_to(before);
    throw;
  }
  write_key_line(row, keys);
}

void TableEncoder::write_key_line(Row row, Buffer* keys) const {
  if (keys == nullptr) return;
  const std::size_t before = keys->size();
  try {
    keys->append(key_line_start_);
    write_fields(row, true, *keys);
    keys->append('\n');
  } catch (const RowRefused&) {
    keys->shrink_to(before);
    throw;
  }
}

void TableEncoder::write_fields(Row row, bool only_identifying, Buffer& out) const {
  out.append('{');
  bool first = true;
  for (const Mapping& mapping : mappings_) {
    const Value& value = row[mapping.column];
    if (!value.is_known() || (only_identifying && !mapping.identifying)) continue;
    if (!std::exchange(first, false)) out.append(',');
    out.append(mapping.label);
    const std::size_t start = out.size();
    try {
      value.has_text() ? mapping.writer.write(out, value.text()) : mapping.writer.write_null(out);
    } catch (const Nonfinite& problem) {
      throw RowRefused{describe_value(mapping, row, problem.what()),
                       "set nonfinite = \"null\" on the sink and let the column be nullable, or "
                       "declare it as VARCHAR"};
    } catch (const InexactKey& problem) {
      throw RowRefused{describe_value(mapping, row, problem.what()), "declare it as VARCHAR"};
    } catch (const Unholdable& problem) {
      throw RowRefused{describe_value(mapping, row, problem.what()), kWiderTypeFix};
    } catch (const MalformedValue& expected) {
      throw StopError{describe_value(mapping, row, fmt::format("is not {}", expected.what())),
                      "connect to PostgreSQL directly, since a pooler can drop session settings"};
    }
    if (!mapping.holds_variants) continue;
    // The levels of an array count towards the depth, so the column is judged whole.
    if (const auto problem = variant_problem(out.view().substr(start)))
      throw RowRefused{describe_value(mapping, row, *problem), kWiderTypeFix};
  }
  out.append('}');
}

std::string TableEncoder::describe_value(const Mapping& mapping, Row row,
                                         std::string_view problem) const {
  std::vector<std::string> key;
  for (const Mapping& part : mappings_) {
    if (!part.field->in_key) continue;
    key.push_back(fmt::format("{} = {}", display_identifier(part.field->name.text),
                              row[part.column].text().substr(0, kLongestKeyShown)));
  }
  return fmt::format("{} cannot take a value of {}, at key ({}): it {}",
                     describe_field(target_, *mapping.field), shape_->name.text(), join(key),
                     problem);
}

}  // namespace tidemark::feldera
