#include "sinks/redis/keyspace.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/error.h"

namespace tidemark::redis {
namespace {

enum class Claim : std::uint8_t {
  // We have written no key of the form yet, and
  Empty,   // there was none;
  Found,   // there were others';
  Unsure,  // there were some, but no hash of ours, so they are ours if that was lost.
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

std::optional<Claim> claim_in(const Transactions::Fields& hash, const Keyspace::Form& form) {
  const auto found = hash.find(claim_field(form));
  if (found == hash.end()) return std::nullopt;
  const auto* const name =
      std::ranges::find(kClaimNames, found->second.substr(0, found->second.find(' ')));
  return name == kClaimNames.end() ? Claim::Shared : static_cast<Claim>(name - kClaimNames.begin());
}

void set_claim(Transactions& redis, const Keyspace::Form& form, Claim claim) {
  redis.set(claim_field(form), fmt::format("{} {}", kClaimNames.at(static_cast<std::size_t>(claim)),
                                           form.table.text()));
}

bool has_found_keys(Claim claim) { return claim != Claim::Empty && claim != Claim::Ours; }

bool is_evicting(const Eviction& eviction) {
  return eviction.may_take_any_key() && eviction.max_memory > 0;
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
std::optional<std::string> Keyspace::other_writer(const Hashes& others, const Form& form,
                                                  bool must_be_sure) const {
  for (const auto& [key, hash] : others) {
    if (!hash.contains("wrote:" + owner_.type)) continue;
    const bool is_ours = is_of_our_pipeline(key, hash);
    if (predates_claims(hash) && !is_ours && !must_be_sure &&
        hash.contains("loaded:" + form.table.text()))
      return key;
    for (auto claim = hash.lower_bound(kClaimPrefix);
         claim != hash.end() && claim->first.starts_with(kClaimPrefix); ++claim) {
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
  const Reply source = redis.call({"HGET", owner_.progress_key, "source"});
  if (source.is_null() || owner_.source.empty() || source.text() == owner_.source ||
      owner_.shared == false)
    return;
  throw StopError{
      fmt::format("{} belongs to a pipeline of the same name that reads another database",
                  owner_.progress_key),
      "give this pipeline or sink another name; or, if the source has moved, set shared = false in "
      "the sink to replace the keys that are there"};
}

bool Keyspace::is_shared(Connection& redis, const Form& form) const {
  if (owner_.shared) return *owner_.shared;
  const Fields hash = Transactions::read_fields(redis.call({"HGETALL", owner_.progress_key}));
  return has_found_keys(claim_in(hash, form).value_or(Claim::Empty)) ||
         other_writer(other_hashes(redis), form, false);
}

void Keyspace::add_claims(Transactions& redis, const std::map<TableId, Form>& forms) const {
  if (forms.empty()) return;
  const bool looks = owner_.shared != false;
  const bool is_taken_over = !looks || predates_claims(redis.fields());
  const Hashes others = looks ? other_hashes(redis.settled_connection()) : Hashes{};
  const std::set<TableId> with_keys =
      is_taken_over ? std::set<TableId>{} : forms_with_keys(redis.settled_connection(), forms);
  const Claim if_found = redis.is_new() ? Claim::Unsure : Claim::Found;
  for (const auto& entry : forms) {
    const Form& form = entry.second;
    const bool has_other_writer = other_writer(others, form, true).has_value();
    const bool was_renamed =
        !has_other_writer && std::ranges::any_of(others, [&](const auto& other) {
          return is_of_our_pipeline(other.first, other.second) &&
                 claim_in(other.second, form) == Claim::Ours;
        });
    Claim claim = has_other_writer ? Claim::Found : Claim::Empty;
    if (with_keys.contains(entry.first)) claim = if_found;
    if (is_taken_over || was_renamed) claim = has_other_writer ? Claim::Shared : Claim::Ours;
    set_claim(redis, form, claim);
  }
}

void Keyspace::claim(Transactions& redis, const std::map<TableId, Form>& forms,
                     SinkStatus& status) const {
  std::map<TableId, Form> fresh = forms;
  std::erase_if(
      fresh, [&](const auto& entry) { return claim_in(redis.fields(), entry.second).has_value(); });
  add_claims(redis, fresh);
  for (const auto& [id, form] : forms) {
    const Claim claim = claim_in(redis.fields(), form).value_or(Claim::Ours);
    status.tables[id].shared = owner_.shared.value_or(has_found_keys(claim));
    // Whether keys must then be removed is decided when the reload begins.
    status.tables[id].lost = redis.is_new();
    if (claim == Claim::Unsure && !fresh.contains(id) && is_evicting(redis.eviction()))
      status.tables[id].shared = owner_.shared.value_or(false);
  }
  redis.set("source", owner_.source);
  redis.set("wrote:" + owner_.type, "1");
  redis.store_now();
}

void Keyspace::begin_writing(Transactions& redis, const Form& form) {
  const Claim claim = claim_in(redis.fields(), form).value_or(Claim::Ours);
  set_claim(redis, form, has_found_keys(claim) ? Claim::Shared : Claim::Ours);
}

bool Keyspace::may_remove_all(Transactions& redis, const Form& form, bool for_load) const {
  if (owner_.shared == false) {
    set_claim(redis, form, Claim::Ours);
    return true;
  }
  Claim claim = claim_in(redis.fields(), form).value_or(Claim::Ours);
  if (claim == Claim::Empty || (claim == Claim::Found && for_load)) return false;
  const auto other = other_writer(other_hashes(redis.settled_connection()), form, false);
  if (claim == Claim::Unsure && for_load) {
    // Unless the server evicts, a hash goes with all our keys, and then another writer was quicker
    // to write its own again.
    if ((other || owner_.shared) && !redis.eviction().has_taken_any_key()) return false;
    // A load starts with a truncate where we have written before, so the keys outlived our hash.
    if (redis.is_new() || is_evicting(redis.eviction())) claim = Claim::Ours;
  }
  std::string why;
  if (claim != Claim::Ours) why = "others' keys were there before ours";
  if (other) why = fmt::format("the pipeline of key {} writes them too", *other);
  if (owner_.shared) why = "the sink has shared = true";
  if (why.empty()) {
    set_claim(redis, form, Claim::Ours);
    return true;
  }
  if (forms_with_keys(redis.settled_connection(), {{0, form}}).empty()) return false;
  throw shared_destination(form.table, "the keys " + form.keys.glob(), why);
}

}  // namespace tidemark::redis
