#include "verify/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "config/api_endpoints.h"
#include "core/numbers.h"
#include "core/text.h"
#include "format/json_text.h"
#include "os/local_socket.h"
#include "os/wait.h"
#include "state/state_keeper.h"
#include "transform/shaper.h"
#include "verify/unread_changes.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr int kRounds = 3;
constexpr std::size_t kSamplesOfEachKind = 10;
// Only saves work: without the wait, more rows count as changing.
constexpr Duration kLongestStandstill = 10s;

// A row without a key is known by all that it holds.
std::string id_or_digest(std::string_view id, Row values) {
  return id.empty() ? fmt::format("?{:x}", digest_of(values)) : std::string{id};
}

std::string key_json(const Table& shape, std::string_view id) {
  if (!is_key(id))
    return id.size() > 1 && !shape.key.empty() ? json_string(as_utf8(id.substr(1))) : "null";
  std::vector<std::string> members;
  for (const Value value : unpack(id)) {
    const Column& column = shape.columns[shape.key[members.size()]];
    const auto number = column.type->kind == TypeKind::Integer
                            ? parse_integer<std::int64_t>(value.text())
                            : std::nullopt;
    const bool is_number = number && std::to_string(*number) == value.text();
    members.push_back(json_string(column.name) + ':' +
                      (is_number ? std::string{value.text()} : json_string(as_utf8(value.text()))));
  }
  return fmt::format("{{{}}}", join(members, ","));
}

}  // namespace

void Comparison::Held::add(Row values) {
  ++count;
  columns.resize(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) columns[i] = digest_of(values.subspan(i, 1));
  while (!columns.empty() && columns.back() == 0) columns.pop_back();
}

Comparison::Comparison(const SourceAccess& with, const SinkConfig& sink, TableId table,
                       SinkCopy copy, std::stop_token stop)
    : with_{with},
      config_{with.config},
      sink_{sink},
      table_{with.survey->tables[table]},
      audit_{with.survey->audit(table, stop)},
      copy_{std::move(copy)},
      stop_{std::move(stop)} {}

void Comparison::run(TableVerdict& verdict, const OnFault& on_fault) {
  Tally tally{config_.source.spill_dir};
  const std::vector<std::size_t>& key = table_.key;
  scan_source([&](std::string_view id, Row values, Row row) {
    ++verdict.rows;
    tally.add(Tally::Side::Source, id, digest_of(values),
              copy_.has_source_keys && is_key(id) ? "" : pack(row, key));
  });
  copy_.rows->scan([&](std::string_view id, Row values) {
    tally.add(Tally::Side::Sink, id_or_digest(id, values), digest_of(values));
  });
  verdict.shared = is_shared_ = copy_.rows->is_shared();
  if (is_shared_) tally.pass_over_sinks_own();
  tally.for_each_page([&](const Suspects& suspects) { judge(suspects, verdict, on_fault); });
  verdict.has_others_rows = tally.has_passed_over_any();
}

void Comparison::judge(Suspects suspects, TableVerdict& verdict, const OnFault& on_fault) {
  bool is_running = wait_for_pipeline();
  read_again(suspects);
  for (int round = 1; !suspects.empty(); ++round) {
    UnreadChanges unread{config_, with_.survey, saved_cursor(), stop_};
    // Without all of them, any row may be changing.
    if (unread.released() > saved_cursor() ||
        !audit_->wait_until_stream_is_visible(kLongestStandstill))
      break;
    const Pairs pairs = read_again(suspects);
    const std::set<std::string> changing = find_changing(suspects, unread);
    std::erase_if(suspects, [&](const Suspects::value_type& suspect) {
      if (changing.contains(suspect.first)) return false;
      count_fault(suspect.first, pairs.at(suspect.first), verdict);
      on_fault(source_key(suspect));
      return true;
    });
    is_running = is_running && !suspects.empty() && round < kRounds && wait_for_pipeline();
    if (!is_running) break;
  }
  verdict.changing += suspects.size();
}

std::optional<std::string> Comparison::source_key(const Suspects::value_type& suspect) const {
  const auto& [id, known_key] = suspect;
  if (!known_key.empty()) return known_key;
  if (!copy_.has_source_keys || !is_key(id)) return std::nullopt;
  return key_in_lookup_order(table_, id);
}

Comparison::Pairs Comparison::read_again(Suspects& suspects) {
  Pairs pairs;
  std::vector<std::string> ids;
  std::set<std::string> keys;
  bool by_key = true;
  for (const auto& suspect : suspects) {
    pairs[ids.emplace_back(suspect.first)] = {};
    const auto key = source_key(suspect);
    // Under another key than the source's, a row can come to this id from any other.
    by_key = by_key && key && !copy_.shape.has_chosen_key && copy_.rows->tells_keys();
    if (key) keys.insert(*key);
  }
  if (suspects.empty()) return pairs;
  const auto note = [&](Held Pair::* side, std::string_view id, Row values) {
    if (const auto pair = pairs.find(id); pair != pairs.end()) (pair->second.*side).add(values);
  };
  const auto from_sink = [&](std::string_view id, Row values) {
    note(&Pair::sink, id_or_digest(id, values), values);
  };
  const auto from_source = [&](std::string_view id, Row values, Row) {
    note(&Pair::source, id, values);
  };
  copy_.shape.shaped->key.empty() || !copy_.rows->tells_keys() ? copy_.rows->scan(from_sink)
                                                               : copy_.rows->fetch(ids, from_sink);
  by_key ? look_up_source({keys.begin(), keys.end()}, from_source) : scan_source(from_source);
  std::erase_if(suspects, [&](const Suspects::value_type& suspect) {
    const Pair& pair = pairs.at(suspect.first);
    // Rows without a key can be equal, and the surplus another writer's.
    const bool may_be_others = is_shared_ && pair.sink.count > pair.source.count;
    const bool may_be_absent =
        copy_.rows->may_lack_rows() ||
        (pair.source.count == 1 && pair.source.columns.empty() && copy_.rows->omits_empty_rows());
    return pair.source == pair.sink || may_be_others || (pair.sink.count == 0 && may_be_absent);
  });
  return pairs;
}

std::set<std::string> Comparison::find_changing(const Suspects& suspects, UnreadChanges& unread) {
  std::set<std::string> changing;
  if (suspects.empty()) return changing;
  const Lsn until = with_.probe.reachable(std::nullopt);
  const Table& shape = *copy_.shape.shaped;
  bool any_may_be = false;
  unread.read(sink_, shape.id, until, [&](const Event& change) {
    // Without the same columns there is no telling which row it means.
    any_may_be = any_may_be || change.op == Op::Truncate || change.table->key != shape.key ||
                 (shape.key.empty() && change.table->columns != shape.columns);
    for (const Row given : {change.old_row, change.new_row}) {
      if (given.empty() || any_may_be) continue;
      std::vector<Value> row{given.begin(), given.end()};
      row.resize(shape.columns.size());
      std::string id = copy_.rows->id_of(row);
      if (id.empty()) id = id_or_digest({}, copy_.rows->spell(row));
      if (suspects.contains(id)) changing.insert(std::move(id));
    }
  });
  for (const auto& suspect : any_may_be ? suspects : Suspects{}) changing.insert(suspect.first);
  return changing;
}

Lsn Comparison::saved_cursor() const {
  const auto stored = read_state(with_.items);
  if (!stored || !stored->state.sinks.contains(sink_.name)) return {};
  return stored->state.sinks.at(sink_.name).lane.cursor.value_or(Lsn{});
}

// False if nothing is feeding the sink.
bool Comparison::wait_for_pipeline() {
  const Lsn wanted = with_.probe.reachable(std::nullopt);
  Lsn cursor;
  for (Instant moved = Clock::now(); Clock::now() - moved < kLongestStandstill;) {
    const auto retention = with_.probe.health().retention;
    // A source that keeps no log for us does not know who reads it.
    if (!(retention ? retention->is_being_read : is_listening(socket_in(config_.state_dir))))
      return false;
    const Lsn before = std::exchange(cursor, saved_cursor());
    if (cursor >= wanted) return true;
    if (cursor != before) moved = Clock::now();
    sleep_or_cancel(50ms, stop_);
  }
  return false;
}

void Comparison::count_fault(const std::string& id, const Pair& pair, TableVerdict& verdict) const {
  const Table& shape = *copy_.shape.shaped;
  const auto& [source, sink] = pair;
  TableVerdict::Sample sample{.key = key_json(shape, id)};
  if (source.count > sink.count) {
    sample.kind = "missing";
    verdict.missing += source.count - sink.count;
  } else if (source.count < sink.count) {
    sample.kind = "extra";
    verdict.extra += sink.count - source.count;
  } else {
    sample.kind = "different";
    ++verdict.different;
    const auto column_of = [](const Held& side, std::size_t i) {
      return i < side.columns.size() ? side.columns[i] : 0;
    };
    for (std::size_t i = 0; i <= shape.columns.size(); ++i) {
      if (column_of(source, i) != column_of(sink, i))
        sample.columns.push_back(i < shape.columns.size() ? shape.columns[i].name
                                                          : "(other fields)");
    }
  }
  if (std::cmp_less(std::ranges::count(verdict.samples, sample.kind, &TableVerdict::Sample::kind),
                    kSamplesOfEachKind)) {
    verdict.samples.push_back(std::move(sample));
  }
}

void Comparison::spell(Row row, const OnSourceRow& on_row) {
  if (shaped_.used() > kMiB) shaped_ = {};
  std::optional<Row> shaped;
  try {
    shaped = logic_.shape_row(row, copy_.shape, shaped_);
  } catch (const RowRefused&) {
    // As with any bad row, the sink is found to lack it or to differ.
    const std::span<Value> values = shaped_.make<Value>(copy_.shape.shaped->columns.size());
    shaped = copy_.shape.origins.empty() ? row : values;
    if (!copy_.shape.origins.empty()) Shaper::fill_in(values, row, copy_.shape, shaped_);
  }
  if (!shaped) return;
  const std::string id = copy_.rows->id_of(*shaped);
  const Row values = copy_.rows->spell(*shaped);
  on_row(id.empty() ? id_or_digest(id, values) : id, values, row);
}

void Comparison::scan_source(const OnSourceRow& on_row) {
  audit_->scan([&](Row row) { spell(row, on_row); });
}

void Comparison::look_up_source(const std::vector<std::string>& keys, const OnSourceRow& on_row) {
  audit_->look_up(keys, [&](Row row) { spell(row, on_row); });
}

}  // namespace tidemark
