// The modes `cache` and `invalidate`: one key for each row.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/digest.h"
#include "core/name_settings.h"
#include "core/text.h"
#include "format/json_events.h"
#include "format/json_text.h"
#include "os/log.h"
#include "sinks/admission.h"
#include "sinks/keyed/collection_row.h"
#include "sinks/keyed/keyed_rows.h"
#include "sinks/redis/key_pattern.h"
#include "sinks/redis/writer.h"

namespace tidemark::redis {
namespace {

// What the user says of the keys of a form that the sink writes no more.
enum class OldKeys : std::uint8_t { Keep, Remove };

std::string old_keys_fix(const std::string& glob) {
  return fmt::format(
      R"(set {0} = "remove" in the sink's old_keys to delete every key of that form, whoever )"
      R"(wrote it; or, if another sink or your application writes them now, {0} = "keep")",
      json_string(glob));
}

class CacheWriter final : public Writer {
 public:
  CacheWriter(const Setting& section, bool only_invalidates) : only_invalidates_{only_invalidates} {
    if (const auto* s = section.find("key")) default_form_ = TextTemplate::read(*s);
    if (const auto* s = section.find("keys")) {
      for (const auto& [table, form] : read_by_table(s)) forms_[table] = TextTemplate::read(*form);
    }
    if (const auto* s = section.find("old_keys")) {
      for (const Setting& glob : s->members())
        old_keys_[glob.key()] = static_cast<OldKeys>(glob.one_of({"keep", "remove"}));
    }
    section.read_choice("value", as_json_, {"hash", "json"});
    if (const auto* s = section.find("ttl")) {
      ttl_ms_ =
          std::to_string(s->duration(std::chrono::milliseconds{1}) / std::chrono::milliseconds{1});
    }
  }

  [[nodiscard]] std::string name() const override {
    return forms_.empty() ? default_form_.text() : forms_.begin()->second.text();
  }
  [[nodiscard]] SinkCapabilities capabilities() const override {
    return {.mirrors_tables = true, .needs_visible_commits = only_invalidates_};
  }

  void open(const SinkContext& context, const std::string& progress_key,
            SinkStatus& status) override {
    lanes_.clear();
    renamed_away_.clear();
    contents_.clear();
    hidings_.clear();
    for (const SinkTable& former : context.renamed_away)
      renamed_away_.push_back(former.shape->name);
    keyspace_ = keyspace_for(context, progress_key);
    const KeyPattern progress{progress_key};
    status.unheld = admit_tables(context, [&](const SinkTable& table) {
      const auto& shape = table.shape;
      require_unique_key(*shape, "a cache");
      Lane lane = lane_for(table);
      lane.is_new = context.new_tables.contains(shape->id);
      if (lane.keys.may_collide_with(progress)) refuse_collision(lane, "Tidemark's own position");
      for (const auto& [id, other] : lanes_) {
        if (lane.keys.may_collide_with(other.keys))
          refuse_collision(lane, other.shape->name.text());
      }
      lanes_.emplace(shape->id, lane);
      contents_[lane.keys.glob()] = {shape->name.text(), lane.keys.kinds(), table.hidings};
      hidings_.emplace(shape->name.text(), table.hidings);
      for (const TableName& other : shape->other_names)
        hidings_.emplace(other.text(), table.hidings);
      status.tables[shape->id].variant =
          fmt::format("{} {}", only_invalidates_ ? "none" : type(), lane.form->text());
    });
    for (const auto& form : forms_) {
      if (context.recorded_tables.contains(form.first) ||
          std::ranges::any_of(context.tables,
                              [&](const SinkTable& t) { return t.shape->name == form.first; }))
        continue;
      throw UsageError{
          fmt::format("keys lists {}, which this sink does not get", form.first.text()),
          "correct the name, or remove it"};
    }
    json_ =
        JsonEventEncoder{std::vector<std::string>(lanes_.empty() ? 0 : lanes_.rbegin()->first + 1)};
  }

  [[nodiscard]] std::optional<CacheForm> form_of(const SinkContext& context,
                                                 const std::string& progress_key,
                                                 const SinkTable& table) const override {
    if (only_invalidates_) return std::nullopt;
    return CacheForm{table.shape, lane_for(table).keys, as_json_, !ttl_ms_.empty(),
                     keyspace_for(context, progress_key)};
  }

  void add_rights(Login& login) const override {
    login.commands += " +del +scan";
    if (!only_invalidates_ && as_json_) login.commands += " +set +get";
    if (!as_json_ && !ttl_ms_.empty()) login.commands += " +pexpire";
    login.keys = fmt::format("~{}*", kProgressPrefix);
    const auto allow = [&](std::string glob) {
      // A rule cannot hold a space, and is typed into redis-cli.
      std::ranges::replace_if(
          glob, [](unsigned char c) { return c <= ' ' || c == '"' || c == '\''; }, '?');
      login.keys += " ~" + glob;
    };
    for (const auto& [id, lane] : lanes_) allow(lane.keys.glob());
    for (const auto& [glob, choice] : old_keys_) {
      if (choice == OldKeys::Remove) allow(glob);
    }
  }

  void inspect(Connection& redis) const override {
    Commands commands;
    commands.add({"SCAN", "0"});
    for (const auto& [id, lane] : lanes_) {
      const std::string key = lane.keys.example();
      commands.add({"DEL", key});
      if (as_json_) commands.add({"SET", key, ""});
      if (!as_json_ && !ttl_ms_.empty()) commands.add({"PEXPIRE", key, ttl_ms_});
      if (commands.count() < 100) continue;
      redis.rehearse(commands);
      commands.clear();
    }
    redis.rehearse(commands);
    // `check` first asks without the tables, which alone tell a moved pipeline from a namesake.
    if (!only_invalidates_ && !lanes_.empty()) keyspace_.require_own_progress(redis);
  }

  void claim(Transactions& redis, SinkStatus& status) override {
    if (only_invalidates_ || lanes_.empty()) return;
    std::map<TableId, Keyspace::Form> forms;
    for (const auto& [id, lane] : lanes_) forms.emplace(id, lane.owned());
    keyspace_.claim(redis, forms, status);
  }

  void require_replaceable(Transactions& redis, TableId table) override {
    if (!only_invalidates_) keyspace_.may_remove_all(redis, lanes_.at(table).owned(), true);
  }

  void start(const SinkSession& session, Transactions& redis) override {
    redis_ = &redis;
    session_ = session;
    keyspace_.stop_on(session.stop);
    if (only_invalidates_) return;
    for (const TableName& former : renamed_away_) replace_form(former, nullptr);
    for (const auto& [id, lane] : lanes_) replace_form(lane.shape->name, &lane);
    is_settled_ = lanes_.empty();
    if (!lanes_.empty()) note_contents(false);
  }

  // Old keys wait until now, so that the new ones are there first and hide what they should.
  void settle() override {
    if (only_invalidates_ || is_settled_) return;
    note_contents(true);
    FormNotes::Contents left = keyspace_.contents();
    std::vector<Problem> exposed;
    std::erase_if(left, [&](const auto& form) {
      return !contents_.contains(form.first) && settle_old_form(form.first, form.second, exposed);
    });
    keyspace_.save_contents(std::move(left));
    refuse(exposed);
    is_settled_ = true;
  }

  [[nodiscard]] bool claims_keys() const override { return !only_invalidates_; }
  void release(Connection& redis, const SinkContext& context,
               const std::string& progress_key) const override {
    keyspace_for(context, progress_key).release(redis);
  }

  void write(const Event& event) override {
    if (event.table == nullptr) return;
    Lane& lane = lanes_.at(event.table->id);
    if (event.op == Op::Truncate) {
      truncate(lane, event.transaction->was_read());
      return;
    }
    if (!only_invalidates_ && !std::exchange(lane.is_written, true))
      keyspace_.begin_writing(*redis_, lane.owned());
    require_key_in(event, event.keyed_row());
    if (lane.shape.get() != event.table) {
      lane.keys = KeyPattern{*lane.form, *event.table, lane.name};
      lane.shape = event.table->shared_from_this();
    }
    const auto remove = [&](Row row) {
      lane.keys.write(row, key_);
      redis_->commands().add({"DEL", key_});
    };
    if (only_invalidates_) {
      if (event.changes(event.table->key)) remove(event.old_row);
      remove(event.keyed_row());
      return;
    }
    apply_by_key(event, *session_.source, remove, [&](Row row) {
      lane.keys.write(row, key_);
      as_json_ ? put_json(*event.table, row) : put_hash(*event.table, row);
    });
  }

 private:
  struct Lane {
    const TextTemplate* form;
    TableName name;
    std::shared_ptr<const Table> shape;
    KeyPattern keys;
    // See SinkContext::new_tables.
    bool is_new = false;
    // Whether a key of the table has been written in this session.
    bool is_written = false;

    [[nodiscard]] Keyspace::Form owned() const { return {shape->name, keys, is_new}; }
  };

  [[nodiscard]] Keyspace keyspace_for(const SinkContext& context,
                                      const std::string& progress_key) const {
    return Keyspace{
        {.progress_key = progress_key,
         .pipeline = context.pipeline,
         .source = context.source.system_id.empty() ? "" : context.source.name(),
         .type = std::string{type()},
         .shared = context.shared,
         .has_run = std::ranges::any_of(
             context.tables,
             [&](const SinkTable& table) { return !context.new_tables.contains(table.shape->id); }),
         .notes = context.notes,
         .stop = context.stop}};
  }

  [[nodiscard]] Lane lane_for(const SinkTable& table) const {
    const Table& shape = *table.shape;
    const auto own = forms_.find(shape.name);
    const TextTemplate& form = own == forms_.end() ? default_form_ : own->second;
    const TableName name = table.name();
    return {&form, name, table.shape, KeyPattern{form, shape, name}};
  }

  [[noreturn]] static void refuse_collision(const Lane& lane, std::string_view other) {
    throw UsageError{fmt::format("duplicate destination: keys of {} could equal those of {}",
                                 lane.shape->name.text(), other),
                     "start each key template with text of its own, such as {table}:"};
  }

  [[nodiscard]] std::string_view type() const { return as_json_ ? "string" : "hash"; }

  void put_json(const Table& table, Row row) {
    value_.clear();
    if (table.bson_column()) {
      value_.append(with_columns(document_in(table, row), table, row));
    } else {
      json_.encode_row(table, row, value_);
    }
    if (ttl_ms_.empty()) {
      redis_->commands().add({"SET", key_, value_.view()});
    } else {
      redis_->commands().add({"SET", key_, value_.view(), "PX", ttl_ms_});
    }
  }

  // A null has no field, so the old fields must go first.
  void put_hash(const Table& table, Row row) {
    redis_->commands().add({"DEL", key_});
    table.bson_column() ? set_members(table, row) : set_columns(table, row);
    if (!ttl_ms_.empty()) redis_->commands().add({"PEXPIRE", key_, ttl_ms_});
  }

  void set_members(const Table& table, Row row) {
    const auto fields = document_fields(table, row);
    if (fields.empty()) return;
    Commands& out = redis_->commands();
    out.begin(2 + (2 * fields.size()));
    out.word("HSET");
    out.word(key_);
    for (const auto& [name, text] : fields) {
      out.word(name);
      out.word(text);
    }
  }

  void set_columns(const Table& table, Row row) {
    const auto has_field = [&](std::size_t i) {
      return row[i].has_text() && !table.columns[i].key_only;
    };
    std::size_t fields = 0;
    for (std::size_t i = 0; i < row.size(); ++i) fields += has_field(i) ? 1 : 0;
    Commands& out = redis_->commands();
    if (fields == 0) return;
    out.begin(2 + (2 * fields));
    out.word("HSET");
    out.word(key_);
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (!has_field(i)) continue;
      out.word(table.columns[i].name);
      out.word(field_text(table, table.columns[i], row[i].text(), value_));
    }
  }

  // A table's keys get another form with another name, key or type of key, and no later truncate or
  // sweep would then find the old ones. The field `form:TABLE` of the progress hash has a digest of
  // the template, the pattern's kinds and its glob. For a new template, see settle_old_form().
  void replace_form(const TableName& table, const Lane* now) {
    const std::string field = "form:" + table.text();
    const auto stored = redis_->fields().find(field);
    const std::string then = stored == redis_->fields().end() ? "" : stored->second;
    const std::string lead =
        now == nullptr ? "" : hex(sha256(now->form->text()).substr(0, 4)) + ' ';
    const std::string form =
        now == nullptr ? "" : fmt::format("{}{} {}", lead, now->keys.kinds(), now->keys.glob());
    if (form == then) return;
    if (const auto words = split(then, ' '); words.size() > 2 && then.starts_with(lead)) {
      const KeyPattern former =
          KeyPattern::of_glob(then.substr(words[0].size() + words[1].size() + 2), words[1]);
      redis_->commit();
      try {
        if (keyspace_.may_remove_all(*redis_, {table, former}, true)) remove_ours(former, true);
      } catch (const StopError& shared) {
        if (now != nullptr) throw;
        log::warning("{} has been renamed, and its old keys stay: {}", table.text(),
                     shared.cause());
      }
    }
    redis_->set(field, form);
  }

  // Until the tables' copy jobs are done, keys may also follow the rules of an earlier session.
  void note_contents(bool are_jobs_done) {
    FormNotes::Contents all = keyspace_.contents();
    for (const auto& [glob, now] : contents_) {
      FormContent content = now;
      if (const auto before = all.find(glob); before != all.end() && !are_jobs_done)
        content.hidings.loosen_to(before->second.hidings);
      all[glob] = std::move(content);
    }
    keyspace_.save_contents(std::move(all));
  }

  // True if the form can be forgotten. An application may have taken it over and left no sign, so
  // only the user can say that its keys are still ours to remove.
  bool settle_old_form(const std::string& glob, const FormContent& then,
                       std::vector<Problem>& exposed) {
    const KeyPattern keys = KeyPattern::of_glob(glob, then.kinds);
    if (const auto choice = old_keys_.find(glob); choice != old_keys_.end()) {
      if (choice->second == OldKeys::Keep) return true;
      remove_ours(keys, true);
      // The last block must have run before the form is forgotten.
      redis_->idle_connection();
      log::info("removed the old keys {} of {}", glob, then.table);
      return true;
    }
    if (keyspace_.has_only_found(glob)) return true;
    const auto [first, last] = hidings_.equal_range(then.table);
    if (std::none_of(first, last,
                     [&](const auto& now) { return now.second.may_hide_more_than(then.hidings); }))
      return false;
    if (!has_old_keys(keys)) return true;
    exposed.push_back({fmt::format("the keys {} are from an earlier template of {}, and may show "
                                   "what is now hidden",
                                   glob, then.table),
                       old_keys_fix(glob)});
    return false;
  }

  // Whether remove_ours() would find any that no present form has.
  bool has_old_keys(const KeyPattern& keys) {
    bool found = false;
    const auto look = [&](Reply page) {
      for (std::size_t i = 0; i < page.size() && !found; ++i)
        found = keys.read(page[i].text(), {}) && !is_of_present_form(page[i].text());
      session_.receipts->still_working();
    };
    for (const std::string_view kind : Words{"hash", "string"}) {
      if (found || !redis_->fields().contains(fmt::format("wrote:{}", kind))) continue;
      scan_keys([this]() -> Connection& { return redis_->idle_connection(); }, keys.glob(), kind,
                session_.stop, look);
    }
    return found;
  }

  void truncate(const Lane& lane, bool for_load) {
    // Removing the keys that others wrote is what invalidation is for.
    if (only_invalidates_) {
      remove_all(lane.keys, {}, false);
      return;
    }
    redis_->commit();
    if (keyspace_.may_remove_all(*redis_, lane.owned(), for_load)) remove_ours(lane.keys, false);
  }

  // Keys of both types are ours if `value` has been changed.
  void remove_ours(const KeyPattern& keys, bool spares_present_forms) {
    for (const std::string_view kind : Words{"hash", "string"}) {
      if (redis_->fields().contains(fmt::format("wrote:{}", kind)))
        remove_all(keys, kind, spares_present_forms);
    }
  }

  [[nodiscard]] bool is_of_present_form(std::string_view key) const {
    return std::ranges::any_of(
        lanes_, [&](const auto& lane) { return lane.second.keys.read(key, {}).has_value(); });
  }

  // The stored position stays before the truncate until this is done.
  void remove_all(const KeyPattern& keys, std::string_view kind, bool spares_present_forms) {
    redis_->commit();
    scan_keys([this]() -> Connection& { return redis_->idle_connection(); }, keys.glob(), kind,
              session_.stop,
              [&](Reply page) {
                std::vector<std::string> ours;
                for (std::size_t i = 0; i < page.size(); ++i) {
                  const std::string_view key = page[i].text();
                  if (keys.read(key, {}) && !(spares_present_forms && is_of_present_form(key)))
                    ours.emplace_back(key);
                }
                for (const std::string& key : ours) {
                  if (redis_->is_full()) redis_->commit();
                  redis_->commands().add({"DEL", key});
                }
                redis_->commit();
                session_.receipts->still_working();
              });
  }

  bool only_invalidates_;
  bool as_json_ = false;
  // Empty if keys do not expire.
  std::string ttl_ms_;
  TextTemplate default_form_{"{table}:{key}"};
  std::map<TableName, TextTemplate> forms_;
  // By glob.
  std::map<std::string, OldKeys> old_keys_;
  Keyspace keyspace_;
  Transactions* redis_ = nullptr;
  SinkSession session_;
  std::map<TableId, Lane> lanes_;
  std::vector<TableName> renamed_away_;
  // Of the present forms.
  FormNotes::Contents contents_;
  // What each table hides, under every name that it has had.
  std::multimap<std::string, Hidings> hidings_;
  bool is_settled_ = false;
  JsonEventEncoder json_{{}};
  std::string key_;
  Buffer value_;
};

}  // namespace

std::unique_ptr<Writer> make_cache_writer(const Setting& section, bool only_invalidates) {
  return std::make_unique<CacheWriter>(section, only_invalidates);
}

}  // namespace tidemark::redis
