#include "format/debezium/edits.h"

#include <fmt/core.h>

#include <algorithm>

namespace tidemark::debezium {
namespace {

using namespace connect;

class Editor {
 public:
  Editor(const RecordContext& context, TablePlan& plan, PartSchemas& schemas)
      : context_{context}, plan_{plan}, schemas_{schemas} {}

  void apply(const Edit& edit) {
    TablePlan::Part& part = edit.is_of_key ? plan_.key : plan_.value;
    Schema& schema = edit.is_of_key ? schemas_.key : schemas_.value;
    if (part.is_extracted) refuse("follows an extract, which leaves no fields", "put it first");
    if (edit.action == Edit::Action::KeyFrom) {
      take_key(edit.fields);
    } else if (edit.is_of_key && part.columns.empty()) {
      return;
    } else if (edit.action == Edit::Action::Extract) {
      extract(edit, part, schema);
    } else if (edit.action == Edit::Action::Insert) {
      insert(edit, part, schema);
    } else {
      for (Field& field : schema.fields) {
        if (const auto name = edit.new_names.find(field.name); name != edit.new_names.end())
          field = {name->second, field.schema};
      }
    }
    for (const Field& field : schema.fields) {
      if (std::ranges::count(schema.fields, field.name, &Field::name) > 1)
        refuse(fmt::format("gives it two fields named {}", field.name), "choose another name");
    }
  }

 private:
  [[noreturn]] void refuse(std::string_view problem, std::string_view fix) const {
    throw UsageError{fmt::format("an edit of {} {}", plan_.table->name.text(), problem), fix};
  }

  [[nodiscard]] bool has_envelope() const {
    return context_.options.format == RecordOptions::Format::Debezium;
  }

  [[nodiscard]] std::size_t find_column(const std::string& name, const TablePlan::Part& part,
                                        const Schema& schema) const {
    const std::size_t place =
        std::ranges::find(schema.fields, name, &Field::name) - schema.fields.begin();
    if (place >= part.columns.size() || (&part == &plan_.value && has_envelope())) {
      refuse(
          fmt::format("names {}, which is no column there", name),
          R"(correct the name, or list the edit's own tables; a value has columns only in format "row")");
    }
    return place;
  }

  void extract(const Edit& edit, TablePlan::Part& part, Schema& schema) const {
    const std::string& name = edit.fields.front();
    const bool is_row = !edit.is_of_key && has_envelope() && name == schema.fields[1].name;
    const std::size_t place = is_row ? 1 : find_column(name, part, schema);
    if (!is_row) part.columns = {part.columns[place]};
    schema = Schema{schema.fields[place].schema};
    part.is_extracted = true;
  }

  void insert(const Edit& edit, TablePlan::Part& part, Schema& schema) const {
    using Inserted = Edit::Inserted;
    Schema added = plain(edit.inserted == Inserted::Int32 ? Kind::Int32 : Kind::String);
    if (edit.inserted == Inserted::Timestamp)
      added = named(Kind::Int64, "org.apache.kafka.connect.data.Timestamp");
    added.optional = edit.inserted != Inserted::RequiredText;
    std::optional<std::string>& value = part.inserted.emplace_back();
    if (added.kind == Kind::String) {
      value = edit.value.fill([&](std::size_t i) {
        const std::string& name = edit.value.names()[i];
        return name == "topic" ? plan_.topic : context_.value_of(name, *plan_.name);
      });
    }
    schema.fields.emplace_back(edit.fields.front(), std::move(added));
  }

  void take_key(const std::vector<std::string>& names) {
    const Table& table = *plan_.table;
    plan_.key = {};
    schemas_.key = struct_of("", 0, {});
    for (const std::string& name : names) {
      const std::size_t place = find_column(name, plan_.value, schemas_.value);
      plan_.key.columns.push_back(plan_.value.columns[place]);
      schemas_.key.fields.push_back(schemas_.value.fields[place]);
      if (table.identity_carries(plan_.key.columns.back().column) ||
          context_.options.debezium.deletes == Deletes::Drop)
        continue;
      throw StopError{fmt::format("key_from keys {} by {}, which its deletes do not carry",
                                  table.name.text(), name),
                      whole_rows_fix(table)};
    }
  }

  const RecordContext& context_;
  TablePlan& plan_;
  PartSchemas& schemas_;
};

}  // namespace

void apply_edits(const RecordContext& context, TablePlan& plan, PartSchemas& schemas) {
  Editor editor{context, plan, schemas};
  for (const Edit& edit : context.options.debezium.edits) {
    if (edit.tables.empty() || plan.table->is_among(edit.tables)) editor.apply(edit);
  }
}

}  // namespace tidemark::debezium
