#include "sources/mysql/survey/documents.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.h"
#include "core/text.h"
#include "sources/mysql/sql/token_reader.h"
#include "sources/mysql/sql/tokens.h"
#include "sources/mysql/values/selected_values.h"

namespace tidemark::mysql {
namespace {

// Those that follow FROM or JOIN, or a comma after one of these.
std::set<TableName> tables_named_in(const std::string& query, const std::string& database) {
  const std::vector<Token> tokens = tokens_of(query, {});
  std::set<TableName> names;
  // For each open bracket, whether it is within a FROM clause.
  std::vector<bool> is_in_from{false};
  for (TokenReader in{tokens}; !in.empty();) {
    const Token& token = in.take();
    const bool begins_list = token.is_one_of({"from", "join", "straight_join"});
    if (token.is("(")) is_in_from.push_back(is_in_from.back());
    if (token.is(")") && is_in_from.size() > 1) is_in_from.pop_back();
    if (begins_list ||
        token.is_one_of({"select", "where", "on", "using", "group", "order", "having"}))
      is_in_from.back() = begins_list;
    if (!begins_list && (!is_in_from.back() || !token.is_one_of({",", "("}))) continue;
    if (const auto name = TokenReader{in}.take_table(database)) names.insert(*name);
  }
  return names;
}

class DocumentDescriber {
 public:
  DocumentDescriber(Connection& sql, MySqlSurvey& survey, const DocumentConfig& config)
      : sql_{sql}, survey_{survey}, config_{config}, title_{config.name.text()} {}

  void add() {
    if (std::ranges::any_of(survey_.tables, [&](const SurveyedTable& table) {
          return table.shape->name == config_.name;
        }))
      throw UsageError{fmt::format("document {} has the name of a table", title_),
                       "give it another, and use a sink's rename"};
    Document document;
    document.config = &config_;
    document.root = table_named(config_.root).shape;
    const Table& root = *document.root;
    document.links.emplace(root.id, checked_link({config_.root}, root, config_.name));
    document.fields = try_query(config_.query, root.key.size(), "the query of document " + title_);
    const std::shared_ptr<Table> shape = shape_of(document);
    shape->id = survey_.tables.size();
    give_root_key(*shape, document);
    document.shape = shape;
    for (const DocumentLink& given : config_.links) {
      const Table& table = *table_named(given.table).shape;
      const DocumentLink& link =
          document.links.emplace(table.id, checked_link(given, table, config_.name))->second;
      require_root_key(
          link,
          link.query.empty()
              ? link.columns.size()
              : try_query(link.query, link.columns.size(), link_title(link, config_.name)).size(),
          document);
    }
    require_all_listed();
    survey_.tables.push_back(surveyed(document));
    survey_.documents.push_back(std::move(document));
  }

 private:
  [[nodiscard]] const SurveyedTable& table_named(const TableName& name) const {
    const auto found = std::ranges::find(
        survey_.tables, name, [](const SurveyedTable& table) { return table.shape->name; });
    if (found != survey_.tables.end() && !found->is_document()) return *found;
    throw UsageError{fmt::format("document {} reads {}, which is not among the source's tables",
                                 title_, name.text()),
                     "correct it, and do not exclude it"};
  }

  // With a key that no row has, so that it gives only its columns.
  std::vector<Field> try_query(const std::string& query, std::size_t key_size,
                               const std::string& what) {
    const std::string nothing =
        fmt::format("({})", join(std::vector<std::string>(key_size, "NULL")));
    if (with_keys(query, nothing) == query)
      throw UsageError{what + " does not take the keys", "write a condition such as id IN ($1)"};
    std::vector<Field> fields;
    sql_.query("START TRANSACTION READ ONLY");
    try {
      sql_.each(
          with_keys(query, nothing), [](Row) {},
          [&](const std::vector<Field>& found) { fields = found; });
    } catch (const ServerError& error) {
      sql_.query("ROLLBACK");
      throw UsageError{fmt::format("{} fails: {}", what, error.message()),
                       error.is_denial()
                           ? "grant the source's account SELECT on every table that it reads"
                           : "correct it"};
    }
    sql_.query("ROLLBACK");
    return fields;
  }

  std::shared_ptr<Table> shape_of(Document& document) const {
    auto shape = std::make_shared<Table>();
    shape->name = config_.name;
    shape->dialect = survey_.server.dialect();
    for (const Field& field : document.fields) {
      if (shape->find(field.name))
        throw UsageError{fmt::format("the query of document {} gives two columns named {}", title_,
                                     display_identifier(field.name)),
                         "give each its own name with AS"};
      const KnownTable* const table = survey_.recorded.ledger.table_named(field.origin_table);
      const KnownColumn* const origin =
          table == nullptr ? nullptr : table->column_named(field.origin_column);
      const auto declared = origin == nullptr ? std::nullopt : origin->described.type();
      const ColumnType& type =
          document.types.emplace_back(declared.value_or(type_of_field(field, *survey_.charsets)));
      Column& column = shape->columns.emplace_back(type.as_column(field.name));
      // A table's column, under its own name, shares its past.
      if (origin != nullptr && field.name == field.origin_column &&
          survey_.selection.follows_names())
        column.identity = table->identity_of(field.name, origin->number);
    }
    return shape;
  }

  void require_all_listed() const {
    const TableList list = list_tables(sql_);
    for (const TableName& name : tables_named_in(config_.query, sql_.value("SELECT DATABASE()"))) {
      if (list.views.contains(name))
        throw UsageError{
            fmt::format("the query of document {} reads view {}, which hides its tables", title_,
                        name.text()),
            "write the view's query in its place"};
      if (list.tables.contains(name)) require_listed(name, config_);
    }
    refuse_stored_functions();
  }

  // An account that may call one sees its name, but not its body.
  void refuse_stored_functions() const {
    const std::vector<Token> tokens = tokens_of(config_.query, {});
    for (const auto& function :
         sql_.query("SELECT routine_name FROM information_schema.ROUTINES "
                    "WHERE routine_type = 'FUNCTION' AND routine_schema <> 'sys'")) {
      const auto is_call = [&](const Token& name, const Token& next) {
        return name.can_be_name() && next.is("(") &&
               ascii_lower(name.text) == ascii_lower(function[0]);
      };
      if (std::ranges::adjacent_find(tokens, is_call) == tokens.end()) continue;
      throw UsageError{
          fmt::format("the query of document {} calls function {}, which hides its tables", title_,
                      function[0]),
          "write the function's expression in its place"};
    }
  }

  [[nodiscard]] SurveyedTable surveyed(const Document& document) const {
    std::string signature = config_.query;
    for (const Column& column : document.shape->columns)
      signature += '\0' + column.name + ' ' + type_text(column);
    SurveyedTable table{.shape = document.shape,
                        .query_digest = hex(sha256(signature).substr(0, 8))};
    for (const auto& link : document.links)
      table.listing = (table.listing * 31) + survey_.tables[link.first].shape->relation;
    describe_reads(document, survey_.tables, table);
    return table;
  }

  Connection& sql_;
  MySqlSurvey& survey_;
  const DocumentConfig& config_;
  std::string title_;
};

}  // namespace

std::vector<TableName> add_documents(Connection& sql, MySqlSurvey& survey) {
  std::vector<TableName> broken;
  for (const DocumentConfig& config : survey.config->documents) {
    try {
      DocumentDescriber{sql, survey, config}.add();
      survey.recorded.documents.insert(config.name);
    } catch (const StopError& error) {
      if (!survey.recorded.documents.contains(config.name)) throw;
      survey.problems.push_back({config.name, std::string{error.cause()},
                                 std::string{error.fix()} + ", and run `tidemark reload`"});
      broken.push_back(config.name);
    }
  }
  return broken;
}

std::string with_keys(const std::string& query, const std::string& keys) {
  std::string filled;
  std::size_t copied = 0;
  for (const Token& token : tokens_of(query, {})) {
    if (!token.is("$1")) continue;
    filled.append(query, copied, token.at - copied) += keys;
    copied = token.at + token.text.size();
  }
  return filled.append(query, copied);
}

}  // namespace tidemark::mysql
