#include "sources/mysql/sql/effects.h"

#include <algorithm>

#include "sources/mysql/sql/plain_write.h"
#include "sources/mysql/sql/token_reader.h"

namespace tidemark::mysql {
namespace {

class EffectReader {
 public:
  explicit EffectReader(const Statement& statement)
      : statement_{statement}, tokens_{tokens_of(statement.text, statement.syntax)}, in_{tokens_} {}

  std::vector<Effect> read() {
    if (in_.skip({"set", "statement"})) {
      while (!in_.empty() && !in_.take().is("for")) {
      }
    }
    if (!read_known()) effects_.emplace_back(unknown_write());
    return std::move(effects_);
  }

 private:
  std::optional<TableName> take_table(TokenReader& in) const {
    std::optional<TableName> name = in.take_table(statement_.database);
    if (name && statement_.folds_table_names)
      name = TableName{ascii_lower(name->schema), ascii_lower(name->table)};
    return name;
  }

  bool read_known() {
    if (in_.skip_one_of({"grant", "revoke"}) || in_.skip({"set", "default", "role"})) {
      effects_.emplace_back(GrantChange{});
      return true;
    }
    if (in_.skip({"create"})) return read_create();
    if (in_.skip({"drop"})) return read_drop();
    if (in_.skip({"alter"})) return read_alter();
    if (in_.skip({"rename"})) return in_.peek().is("user") || read_renames();
    if (in_.skip({"truncate"})) {
      in_.skip({"table"});
      const auto table = take_table(in_);
      if (table) effects_.emplace_back(Truncation{*table});
      return table.has_value();
    }
    return in_.empty() || in_.skip({"set", "password"}) ||
           in_.skip_one_of({"flush", "analyze", "optimize", "install", "uninstall", "release"});
  }

  // The words that may follow CREATE, ALTER or DROP in a statement about no table.
  [[nodiscard]] bool is_about_no_table() const {
    return in_.peek().is_one_of({"algorithm", "aggregate", "database",   "definer",   "event",
                                 "function",  "instance",  "logfile",    "package",   "procedure",
                                 "library",   "resource",  "role",       "schema",    "sequence",
                                 "server",    "sql",       "tablespace", "temporary", "trigger",
                                 "undo",      "user",      "view"}) ||
           (in_.peek().is("spatial") && in_.peek(1).is("reference"));
  }

  bool read_index() {
    while (!in_.empty() && !in_.take().is("on")) {
    }
    const auto table = take_table(in_);
    if (table) effects_.emplace_back(Alteration{*table});
    return table.has_value();
  }

  // A definer may come first. Either the trigger's name or its table's may have the database.
  void read_trigger(TokenReader in, bool may_drop_one) {
    while (!in.empty() && !in.peek().is("trigger")) in.take();
    if (!in.skip({"trigger"})) return;
    if (!in.skip({"if", "exists"})) in.skip({"if", "not", "exists"});
    const auto trigger = take_table(in);
    while (!in.empty() && !in.take().is("on")) {
    }
    const auto table = take_table(in);
    const std::string name = table && !may_drop_one ? table->table : "";
    TriggerChange change;
    if (trigger) change.tables.insert({trigger->schema, name});
    if (table) change.tables.insert({table->schema, name});
    effects_.emplace_back(std::move(change));
  }

  void read_dropped_views() {
    in_.skip({"if", "exists"});
    for (bool has_more = true; has_more; has_more = in_.skip({","})) {
      if (const auto view = take_table(in_)) effects_.emplace_back(ViewDropping{*view});
    }
  }

  bool read_create() {
    const bool replaces = in_.skip({"or", "replace"});
    if (replaces && in_.skip_one_of({"database", "schema"})) return read_dropped_database();
    if (is_about_no_table()) {
      read_trigger(in_, replaces);
      return true;
    }
    if (!in_.skip({"table"})) return in_.has({"index"}) && read_index();
    const bool may_have_existed = in_.skip({"if", "not", "exists"});
    const auto table = take_table(in_);
    if (table) effects_.emplace_back(Creation{*table, may_have_existed});
    return table.has_value();
  }

  bool read_dropped_database() {
    in_.skip({"if", "exists"});
    const std::string& name = in_.take().text;
    effects_.emplace_back(Dropping{{statement_.folds_table_names ? ascii_lower(name) : name, ""}});
    return true;
  }

  bool read_drop() {
    if (in_.skip_one_of({"database", "schema"})) return read_dropped_database();
    if (is_about_no_table()) {
      in_.skip({"view"}) ? read_dropped_views() : read_trigger(in_, true);
      return true;
    }
    if (in_.skip({"index"})) return read_index();
    if (!in_.skip_one_of({"table", "tables"})) return false;
    in_.skip({"if", "exists"});
    for (bool has_more = true; has_more; has_more = in_.skip({","})) {
      const auto table = take_table(in_);
      if (!table) return false;
      effects_.emplace_back(Dropping{*table});
    }
    return true;
  }

  void skip_waiting() {
    if (in_.skip({"wait"})) in_.take();
    in_.skip({"nowait"});
  }

  bool read_renames() {
    if (!in_.skip_one_of({"table", "tables"})) return false;
    in_.skip({"if", "exists"});
    for (bool has_more = true; has_more; has_more = in_.skip({","})) {
      const auto from = take_table(in_);
      skip_waiting();
      const auto to = in_.skip({"to"}) ? take_table(in_) : std::nullopt;
      if (!from || !to) return false;
      effects_.emplace_back(Renaming{*from, *to});
    }
    return true;
  }

  bool read_alter() {
    if (is_about_no_table()) return true;
    in_.skip({"online"});
    const bool ignores_errors = in_.skip({"ignore"});
    in_.skip({"online"});
    if (!in_.skip({"table"})) return false;
    in_.skip({"if", "exists"});
    const auto table = take_table(in_);
    if (!table) return false;
    skip_waiting();
    Alteration alteration{*table};
    if (ignores_errors)
      alteration.drift = Drift{"was altered with IGNORE, which deletes rows", Removal::Everywhere};
    if (in_.has({"add"}) && in_.has({"set", "default"}))
      note(alteration,
           {.reason = "may have a new column with values in its old rows", .only_adds = true});
    alteration.adds_cascade =
        in_.has({"references"}) && (in_.has({"cascade"}) || in_.has({"set", "null"}));
    alteration.drops_constraint = in_.has({"drop", "foreign"}) || in_.has({"drop", "constraint"});
    std::vector<Effect> others;
    while (!in_.empty()) {
      in_.skip({")"});
      read_action(in_.take_item(), alteration, others);
    }
    effects_.emplace_back(std::move(alteration));
    std::ranges::move(others, std::back_inserter(effects_));
    return true;
  }

  static void note(Alteration& alteration, Drift drift) {
    alteration.drift = worse(alteration.drift, std::move(drift));
  }

  void read_action(TokenReader in, Alteration& alteration, std::vector<Effect>& others) {
    if (in.has({"primary", "key"}) || (in.peek().is("drop") && in.peek(2).text == "PRIMARY"))
      note(alteration, {.reason = "had its primary key altered",
                        .removal = Removal::InMirrors,
                        .only_mirrors = true,
                        .uncertain = true});
    if (in.peek(1).is_one_of({"partition", "table", "tablespace"})) {
      read_partition_action(in, alteration, others);
    } else if (in.skip({"add"})) {
      read_addition(in, alteration);
    } else if (in.skip({"rename"})) {
      read_rename(in, alteration, others);
    } else if (in.skip({"convert", "to"})) {
      alteration.redefines_all = true;
    } else if (in.peek().is_one_of({"drop", "change", "modify"})) {
      read_column_action(in, alteration);
    } else if (!is_harmless(in)) {
      note(alteration,
           {"was altered in a way that is not understood", Removal::Everywhere, false, true});
    }
  }

  static bool is_harmless(TokenReader in) {
    // An engine may keep no rows, as BLACKHOLE does.
    if (in.has({"engine"}) && !in.has({"innodb"})) return false;
    return in.empty() || in.peek().is_one_of({"alter",
                                              "algorithm",
                                              "auto_increment",
                                              "autoextend_size",
                                              "avg_row_length",
                                              "character",
                                              "charset",
                                              "checksum",
                                              "collate",
                                              "comment",
                                              "compression",
                                              "default",
                                              "disable",
                                              "enable",
                                              "encrypted",
                                              "encryption",
                                              "engine",
                                              "force",
                                              "key_block_size",
                                              "lock",
                                              "max_rows",
                                              "min_rows",
                                              "order",
                                              "pack_keys",
                                              "page_compressed",
                                              "partition",
                                              "remove",
                                              "row_format",
                                              "secondary_engine",
                                              "secondary_load",
                                              "secondary_unload",
                                              "stats_auto_recalc",
                                              "stats_persistent",
                                              "stats_sample_pages",
                                              "tablespace",
                                              "with",
                                              "without",
                                              ";"});
  }

  void read_partition_action(TokenReader in, Alteration& alteration, std::vector<Effect>& others) {
    const bool is_about_partitions = in.peek(1).is("partition");
    if (is_about_partitions && in.peek().is_one_of({"add", "analyze", "check", "coalesce",
                                                    "optimize", "rebuild", "reorganize"}))
      return;
    const Drift drift{is_about_partitions ? "has lost or gained a partition's rows"
                                          : "has lost or gained rows with a table or tablespace",
                      Removal::Everywhere};
    note(alteration, drift);
    // The names of further partitions follow as if they were actions.
    in_ = TokenReader{{}};
    while (!in.empty() && !in.take().is("table")) {
    }
    if (const auto other = take_table(in))
      others.emplace_back(Alteration{.table = *other, .drift = drift});
  }

  static bool is_about_no_column(const TokenReader& in) {
    return in.peek().is_one_of({"check", "constraint", "foreign", "fulltext", "index", "key",
                                "primary", "spatial", "unique"}) ||
           (in.peek().is("period") && in.peek(1).is("for"));
  }

  static void read_addition(TokenReader in, Alteration& alteration) {
    if (is_about_no_column(in)) return;
    while (!in.empty()) {
      if (in.skip({"if", "not", "exists"}) || in.skip({"default", "null"})) continue;
      if (in.take().is_one_of(
              {"as", "auto_increment", "default", "key", "not", "serial", "versioning"}))
        note(alteration,
             {.reason = "has a new column with values in its old rows", .only_adds = true});
    }
  }

  void read_rename(TokenReader in, Alteration& alteration, std::vector<Effect>& others) const {
    if (in.peek().is_one_of({"index", "key"})) return;
    if (in.skip({"column"})) {
      in.skip({"if", "exists"});
      const std::string from = take_column(in);
      in.skip({"to"});
      alteration.renamed.emplace_back(from, take_column(in));
      return;
    }
    in.skip_one_of({"to", "as", "="});
    if (const auto to = take_table(in)) others.emplace_back(Renaming{alteration.table, *to});
  }

  // MariaDB lets its table go before it.
  static std::string take_column(TokenReader& in) {
    std::string name = in.take().text;
    while (in.skip({"."})) name = in.take().text;
    return name;
  }

  static void read_column_action(TokenReader in, Alteration& alteration) {
    const Token& verb = in.take();
    if (verb.is("drop") && is_about_no_column(in)) return;
    in.skip({"column"});
    in.skip({"if", "exists"});
    const std::string name = take_column(in);
    (verb.is("drop") ? alteration.dropped : alteration.redefined).push_back(name);
    if (verb.is("change")) alteration.renamed.emplace_back(name, take_column(in));
  }

  [[nodiscard]] UnknownWrite unknown_write() const {
    return read_write(TokenReader{tokens_}, [this](TokenReader& in) { return take_table(in); });
  }

  const Statement& statement_;
  std::vector<Token> tokens_;
  TokenReader in_;
  std::vector<Effect> effects_;
};

}  // namespace

std::vector<Effect> effects_of(const Statement& statement) {
  return EffectReader{statement}.read();
}

}  // namespace tidemark::mysql
