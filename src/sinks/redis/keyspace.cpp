#include "sinks/redis/keyspace.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/error.h"

namespace tidemark::redis {
namespace {

enum class Claim : std::uint8_t {
  // We have written no key of the form yet, and
  Empty,   // there was none;
  Found,   // there were others';
  Unsure,  // there were some, and we may have written them before our hash was lost.
  // We have written some.
  Ours,
  Shared,
};

// A claim is the field `keys:GLOB`. Its value is one of these, a space and the table.
constexpr std::string_view kClaimPrefix = "keys:";
constexpr std::array<std::string_view, 5> kClaimNames{"empty", "found", "unsure", "ours", "shared"};

std::string claim_field(const Keyspace::Form& form) {
  return fmt::format("{}{}", kClaimPrefix, form.keys.glob());
}

Claim parse_claim(std::string_view text) {
  const auto* const name = std::ranges::find(kClaimNames, text.substr(0, text.find(' ')));
  return name == kClaimNames.end() ? Claim::Shared : static_cast<Claim>(name - kClaimNames.begin());
}

std::string_view name_of(Claim claim) { return kClaimNames.at(static_cast<std::size_t>(claim)); }

std::optional<Claim> claim_in(const Transactions::Fields& hash, const Keyspace::Form& form) {
  const auto found = hash.find(claim_field(form));
  return found == hash.end() ? std::nullopt : std::optional{parse_claim(found->second)};
}

// The notes record only Ours, Found or Shared.
std::optional<Claim> claim_in(const FormNotes& notes, const Keyspace::Form& form) {
  const auto found = notes.claims.find(form.keys.glob());
  return found == notes.claims.end() ? std::nullopt : std::optional{parse_claim(found->second)};
}

void set_claim(Transactions& redis, const Keyspace::Form& form, Claim claim) {
  redis.set(claim_field(form), fmt::format("{} {}", name_of(claim), form.table.text()));
}

bool has_found_keys(Claim claim) { return claim != Claim::Empty && claim != Claim::Ours; }

bool is_dropped(const Transactions::Fields& hash) {
  return hash.contains("dropped") && hash.at("dropped") == "1";
}

// Written by a release that kept no record of what it found.
bool predates_claims(const Transactions::Fields& hash) {
  return hash.contains("position") && !hash.contains("source");
}

}  // namespace

void scan_keys(const std::function<Connection&()>& connection, const std::string& glob,
               std::string_view type, const std::stop_token& stop,
               const std::function<void(Reply keys)>& on_page) {
  std::string cursor{'0'};
  for (bool more = true; more; more = cursor != "0") {
    if (stop.stop_requested()) throw Cancelled{};
    Connection& redis = connection();
    const Reply page =
        type.empty() ? redis.call({"SCAN", cursor, "MATCH", glob, "COUNT", "2000"})
                     : redis.call({"SCAN", cursor, "MATCH", glob, "COUNT", "2000", "TYPE", type});
    cursor = page[0].text();
    on_page(page[1]);
  }
}

Keyspace::Hashes Keyspace::other_hashes(Connection& redis) const {
  Hashes hashes;
  scan_keys([&]() -> Connection& { return redis; }, fmt::format("{}*", kProgressPrefix), "hash",
            owner_.stop,
            [&](Reply keys) {
              for (std::size_t i = 0; i < keys.size(); ++i)
                hashes.try_emplace(std::string{keys[i].text()});
            });
  hashes.erase(owner_.progress_key);
  for (auto& [key, fields] : hashes) {
    if (const auto hash = redis.call_if_allowed({"HGETALL", key}))
      fields = Transactions::read_fields(*hash);
  }
  return hashes;
}

bool Keyspace::is_of_our_pipeline(const std::string& key, const Fields& hash) const {
  return key.starts_with(fmt::format("{}{}:", kProgressPrefix, owner_.pipeline)) &&
         (!hash.contains("source") || hash.at("source") == owner_.source);
}

// A sink of our own pipeline with the same keys of the same table is this one under an old name.
// A dropped pipeline counts only where its keys lie among others'.
std::optional<std::string> Keyspace::other_writer(const Hashes& others, const Form& form,
                                                  bool must_be_sure) const {
  for (const auto& [key, hash] : others) {
    if (!hash.contains("wrote:" + owner_.type)) continue;
    const bool is_ours = is_of_our_pipeline(key, hash);
    if (predates_claims(hash) && !is_ours && !must_be_sure && !is_dropped(hash) &&
        hash.contains("loaded:" + form.table.text()))
      return key;
    for (auto claim = hash.lower_bound(kClaimPrefix);
         claim != hash.end() && claim->first.starts_with(kClaimPrefix); ++claim) {
      if (is_dropped(hash) && parse_claim(claim->second) != Claim::Shared) continue;
      if (form.keys.may_collide_with(
              KeyPattern::of_glob(claim->first.substr(kClaimPrefix.size()))) &&
          !(is_ours && claim->second.ends_with(' ' + form.table.text())))
        return key;
    }
  }
  return std::nullopt;
}

// In one pass over the server's keys, however many forms there are.
std::set<TableId> Keyspace::forms_with_keys(Connection& redis,
                                            const std::map<TableId, Form>& forms) const {
  std::set<TableId> found;
  if (forms.empty()) return found;
  const std::string glob = forms.size() == 1 ? forms.begin()->second.keys.glob() : "*";
  scan_keys([&]() -> Connection& { return redis; }, glob, owner_.type, owner_.stop,
            [&](Reply keys) {
              for (const auto& [id, form] : forms) {
                for (std::size_t i = 0; i < keys.size() && !found.contains(id); ++i) {
                  if (form.keys.read(keys[i].text(), {})) found.insert(id);
                }
              }
            });
  return found;
}

void Keyspace::require_own_progress(Connection& redis) const {
  const Fields hash = Transactions::read_fields(redis.call({"HGETALL", owner_.progress_key}));
  if (!hash.contains("source") || owner_.source.empty() || hash.at("source") == owner_.source ||
      owner_.shared == false || is_dropped(hash))
    return;
  if (owner_.has_run) {
    // The pipeline has moved with its state, unless that last read some third database.
    const auto notes = FormNotes::load(owner_.notes);
    if (!notes || notes->source == hash.at("source")) return;
  }
  throw StopError{
      fmt::format("{} belongs to a pipeline of the same name that reads another database",
                  owner_.progress_key),
      "give this pipeline or sink another name; or, if that pipeline is gone, set shared = false "
      "in "
      "the sink to replace the keys that are there"};
}

bool Keyspace::is_shared(Connection& redis, const Form& form) const {
  if (owner_.shared) return *owner_.shared;
  const Fields hash = Transactions::read_fields(redis.call({"HGETALL", owner_.progress_key}));
  // The claims may have been evicted a moment ago, and then no key is known to be ours.
  if (!hash.contains("id") && Eviction::read(redis).has_taken_any_key()) return true;
  return has_found_keys(claim_in(hash, form).value_or(Claim::Empty)) ||
         other_writer(other_hashes(redis), form, false);
}

bool Keyspace::add_claims(Transactions& redis, const std::map<TableId, Form>& forms,
                          bool has_notes) const {
  if (forms.empty()) return false;
  const bool looks = owner_.shared != false;
  std::map<TableId, Form> unknown = forms;
  std::erase_if(unknown,
                [&](const auto& entry) { return is_taken_over(redis.fields(), entry.second); });
  const std::set<TableId> with_keys = forms_with_keys(redis.idle_connection(), unknown);
  const Hashes others = other_hashes(redis.idle_connection());
  bool has_inherited = false;
  for (const auto& entry : forms) {
    const Form& form = entry.second;
    const bool has_other_writer = looks && other_writer(others, form, true).has_value();
    const Predecessor predecessor =
        has_other_writer ? Predecessor::None : predecessor_of(others, form);
    has_inherited |= predecessor == Predecessor::Dropped;
    const bool was_found =
        !form.is_new && has_found_keys(claim_in(notes_, form).value_or(Claim::Ours));
    const bool may_have_written =
        !form.is_new && (has_notes ? claim_in(notes_, form).value_or(Claim::Found) != Claim::Found
                                   : redis.is_new());
    Claim claim = Claim::Empty;
    if (has_other_writer || was_found) claim = Claim::Found;
    if (with_keys.contains(entry.first)) claim = may_have_written ? Claim::Unsure : Claim::Found;
    if (is_taken_over(redis.fields(), form) || (predecessor != Predecessor::None && !was_found))
      claim = has_other_writer ? Claim::Shared : Claim::Ours;
    set_claim(redis, form, claim);
  }
  return has_inherited;
}

Keyspace::Predecessor Keyspace::predecessor_of(const Hashes& others, const Form& form) const {
  Predecessor found = Predecessor::None;
  for (const auto& [key, hash] : others) {
    if (claim_in(hash, form) != Claim::Ours) continue;
    if (is_dropped(hash) && hash.contains("wrote:" + owner_.type)) return Predecessor::Dropped;
    if (is_of_our_pipeline(key, hash)) found = Predecessor::RenamedSink;
  }
  return found;
}

bool Keyspace::is_taken_over(const Transactions::Fields& hash, const Form& form) const {
  return owner_.shared == false ||
         (predates_claims(hash) && (!form.is_new || hash.contains("loaded:" + form.table.text())));
}

bool Keyspace::note(const Transactions& redis, const Form& form) {
  Claim claim = claim_in(redis.fields(), form).value_or(Claim::Ours);
  if (claim == Claim::Unsure) claim = claim_in(notes_, form).value_or(Claim::Ours);
  if (claim == Claim::Empty) claim = Claim::Ours;
  return std::exchange(notes_.claims[form.keys.glob()], name_of(claim)) != name_of(claim);
}

void Keyspace::claim(Transactions& redis, const std::map<TableId, Form>& forms,
                     SinkStatus& status) {
  const std::optional<FormNotes> saved = FormNotes::load(owner_.notes);
  notes_ = {redis.idle_connection().address().text(), owner_.source, {}, {}};
  if (saved && saved->server == notes_.server) {
    notes_.claims = saved->claims;
    notes_.contents = saved->contents;
  }
  std::map<TableId, Form> fresh = forms;
  std::erase_if(
      fresh, [&](const auto& entry) { return claim_in(redis.fields(), entry.second).has_value(); });
  // What a dropped pipeline left is out of date, and must be replaced.
  if (add_claims(redis, fresh, saved.has_value())) status.contents = SinkStatus::Contents::NotEmpty;
  for (const auto& [id, form] : forms) {
    note(redis, form);
    // Where we have written no key yet, a load can start over without removing any.
    status.tables[id].shared = owner_.shared.value_or(claim_in(notes_, form) == Claim::Shared);
    // Whether keys must then be removed is decided when the reload begins.
    status.tables[id].lost = redis.is_new();
  }
  if (is_dropped(redis.fields())) redis.set("dropped", "0");
  redis.set("source", owner_.source);
  redis.set("wrote:" + owner_.type, "1");
  redis.store_now();
  if (saved != notes_) notes_.save(owner_.notes);
}

void Keyspace::begin_writing(Transactions& redis, const Form& form) {
  const Claim claim = claim_in(redis.fields(), form).value_or(Claim::Ours);
  set_claim(redis, form, has_found_keys(claim) ? Claim::Shared : Claim::Ours);
  if (note(redis, form)) notes_.save(owner_.notes);
}

void Keyspace::save_contents(FormNotes::Contents contents) {
  if (contents == notes_.contents) return;
  notes_.contents = std::move(contents);
  notes_.save(owner_.notes);
}

bool Keyspace::has_only_found(const std::string& glob) const {
  const auto claim = notes_.claims.find(glob);
  return claim != notes_.claims.end() && parse_claim(claim->second) == Claim::Found;
}

void Keyspace::release(Connection& redis) const {
  Hashes hashes = other_hashes(redis);
  hashes[owner_.progress_key] =
      Transactions::read_fields(redis.call({"HGETALL", owner_.progress_key}));
  for (const auto& [key, hash] : hashes) {
    if (!hash.empty() && is_of_our_pipeline(key, hash)) redis.call({"HSET", key, "dropped", "1"});
  }
}

bool Keyspace::may_remove_all(Transactions& redis, const Form& form, bool for_load) {
  const auto take_all = [&] {
    set_claim(redis, form, Claim::Ours);
    if (note(redis, form)) notes_.save(owner_.notes);
    return true;
  };
  if (owner_.shared == false) return take_all();
  Claim claim = claim_in(redis.fields(), form).value_or(Claim::Ours);
  if (claim == Claim::Empty || (claim == Claim::Found && for_load)) return false;
  const auto other = other_writer(other_hashes(redis.idle_connection()), form, false);
  if (claim == Claim::Unsure && for_load) {
    // Unless the server evicts, a hash goes with all our keys, and then another writer was quicker
    // to write its own again.
    if ((other || owner_.shared) && !redis.eviction().has_taken_any_key()) return false;
    // A load starts with a truncate where we have written before, so the keys outlived our hash.
    claim = claim_in(notes_, form).value_or(Claim::Ours);
  }
  std::string why;
  if (claim != Claim::Ours) why = "others' keys were there before ours";
  if (other) why = fmt::format("the pipeline of key {} writes them too", *other);
  if (owner_.shared) why = "the sink has shared = true";
  if (why.empty()) return take_all();
  if (forms_with_keys(redis.idle_connection(), {{0, form}}).empty()) return false;
  throw shared_destination(form.table, "the keys " + form.keys.glob(), why);
}

}  // namespace tidemark::redis
