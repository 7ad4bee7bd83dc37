#include <sys/stat.h>
#include <xxhash.h>

#include <array>

#include "journal/entry_codec.h"
#include "journal/segments.h"
#include "sim/torn_files.h"
#include "unit/support.h"

namespace tidemark {
namespace {

using namespace std::string_literals;
using Access = FileSystem::Access;

Timestamp second(std::uint64_t count) { return Timestamp{std::chrono::seconds{count}}; }
Cursor cursor_before(std::uint64_t entry) { return Cursor::at(Lsn{10 * entry}); }

std::shared_ptr<Table> elaborate_table() {
  const auto mood = std::make_shared<Type>(Type{TypeKind::Text, "mood", nullptr, ';', "std",
                                                std::vector{"sad"s, "o\0k"s}, true, 524'294});
  const auto moods = std::make_shared<Type>(Type{TypeKind::Array, "mood[]", mood});
  auto table = std::make_shared<Table>();
  table->id = 7;
  table->name = {"s\0"s, "t"};
  table->ancestors = {{"z", "near"}, {"a", "far"}};
  table->other_names = {{"s", "old"}};
  table->oid = 0xFFFF'FFFF;
  table->columns = {{"a", mood, 12, false, "'sad'", true, {-3, true, {"x", "y"}, {"y"}}},
                    {"b", moods},
                    {"c", mood},
                    {"d", mood, -1, true, ""}};
  table->key = {0, 2};
  table->declared_key = {3, 1};
  table->logs_whole_rows = table->partitioned = table->is_namesake = true;
  return table;
}

Batch elaborate_batch(const Table& table) {
  const std::string text = "a\0\xFF"s;
  const std::array old_row{Value{""}, Value{}, Value{Value::Kind::Absent}, Value{"x"}};
  const std::array new_row{Value{text}, Value{Value::Kind::Unchanged}, Value{}, Value{"y"}};
  Batch batch;
  batch.enter({Lsn{~0ULL}, 9, second(0) - std::chrono::seconds{1}, "o\0"s, EventSource::Snapshot,
               Lsn{1}, Lsn{2}, Lsn{3}});
  batch.add(
      {Op::Update, {}, Defect::LacksKey, false, {}, &table, nullptr, 5, old_row, new_row, Lsn{6}});
  batch.set_load_end(LoadEnd::OfLoad);
  batch.add_commit(Lsn{8});
  batch.enter({.source = EventSource::Refresh});
  batch.add({.op = Op::Message, .new_row = Row{new_row}.first(2)});
  return batch;
}

TEST(JournalCodec, KeepsEveryField) {
  const auto table = elaborate_table();
  const Batch sent = elaborate_batch(*table);
  const auto batch = decode_alone(encode_alone(sent));
  ASSERT_EQ(batch->events().size(), 3);
  EXPECT_EQ(batch->commits(), 1);
  EXPECT_EQ(batch->events()[0].defect, Defect::LacksKey);
  EXPECT_EQ(batch->events()[0].transaction, batch->events()[1].transaction);

  const auto values = [](Row row) {
    std::vector<std::pair<Value::Kind, std::string_view>> all;
    for (const Value& value : row) all.emplace_back(value.kind(), value.text());
    return all;
  };
  const auto event_fields = [&](const Event& e) {
    const Transaction& t = *e.transaction;
    return std::tuple{e.op,         e.load_end,
                      e.defect,     e.seq,
                      e.wal_record, t.xid,
                      t.time,       t.origin,
                      t.commit_lsn, t.previous_commit_end,
                      t.source,     t.first_lsn,
                      t.origin_lsn, e.table == nullptr};
  };
  for (std::size_t i = 0; i < 3; ++i) {
    const Event& event = batch->events()[i];
    EXPECT_TRUE(event_fields(event) == event_fields(sent.events()[i])) << i;
    EXPECT_TRUE(values(event.old_row) == values(sent.events()[i].old_row)) << i;
    EXPECT_TRUE(values(event.new_row) == values(sent.events()[i].new_row)) << i;
  }

  const Table& got = *batch->events()[0].table;
  const auto table_fields = [](const Table& t) {
    return std::tie(t.id, t.name, t.ancestors, t.other_names, t.oid, t.key, t.declared_key,
                    t.logs_whole_rows, t.deferrable_key, t.partitioned, t.is_namesake);
  };
  const auto type_fields = [](const Type& t) {
    return std::tie(t.kind, t.name, t.delimiter, t.standard_name, t.labels, t.is_domain,
                    t.domain_modifier);
  };
  EXPECT_TRUE(table_fields(got) == table_fields(*table));
  ASSERT_EQ(got.columns.size(), 4);
  for (std::size_t i = 0; i < 4; ++i) {
    Column expected = table->columns[i];
    EXPECT_TRUE(type_fields(*got.columns[i].type) == type_fields(*expected.type)) << i;
    expected.type = got.columns[i].type;
    EXPECT_TRUE(got.columns[i] == expected) << i;
  }
  EXPECT_EQ(got.columns[0].type, got.columns[2].type);
  EXPECT_EQ(got.columns[0].type, got.columns[1].type->element);
}

TEST(JournalCodec, RefusesMalformedBytes) {
  const auto table = elaborate_table();
  const std::string bytes = encode_alone(elaborate_batch(*table));
  EXPECT_GT(rejected_mutations<JournalDamaged>(bytes, decode_alone), bytes.size());

  const auto refusal = [](auto spoil) {
    const auto spoilt = elaborate_table();
    spoil(*spoilt);
    return error_of<JournalDamaged>([&] { decode_alone(encode_alone(elaborate_batch(*spoilt))); });
  };
  EXPECT_THAT(refusal([](Table& t) { t.key = {4}; }), HasSubstr("names no column"));
  EXPECT_THAT(refusal([](Table& t) { t.columns.push_back(t.columns[0]); }), HasSubstr("not fit"));
  EXPECT_THAT(refusal([](Table& t) {
                auto& type = t.columns[0].type;
                for (int i = 0; i < 99; ++i) {
                  type = std::make_shared<Type>(Type{TypeKind::Array, "a", type});
                }
              }),
              HasSubstr("too deeply"));
}

class JournalSegments : public testing::Test {
 protected:
  JournalSegments() { reopen(); }

  void reopen(Lsn synced_below = {}) {
    options_.synced_below = synced_below;
    segments_.emplace(disk_, options_);
  }

  // Entry `n` is one transaction, captured at second `n`. Its row starts with the tag.
  JournalEntry entry(std::uint64_t n, std::size_t size = 1500) const {
    const std::string text = tag_ + std::string(size, 'x');
    const std::string id = std::to_string(n);
    const std::array row{Value{id}, Value{text}};
    const auto table = sample_table(n % 3);
    auto batch = std::make_shared<Batch>();
    batch->enter({.commit_lsn = Lsn{(10 * n) + 5}});
    batch->add({.op = Op::Insert, .table = table.get(), .seq = 1, .new_row = row});
    batch->add_commit(cursor_before(n + 1).boundary);
    return {cursor_before(n), cursor_before(n + 1), second(n), batch};
  }

  void fill(std::uint64_t first, std::uint64_t end) {
    for (std::uint64_t n = first; n < end; ++n) ASSERT_TRUE(segments_->append(entry(n)));
  }
  std::uint64_t first() { return segments_->run().value().from.boundary.offset() / 10; }
  std::uint64_t end() { return segments_->run().value().through.boundary.offset() / 10; }
  std::vector<std::string> names() { return disk_.list(options_.directory); }
  std::unique_ptr<OpenFile> file(std::size_t index) {
    return disk_.open(options_.directory / names().at(index), Access::Write);
  }

  // Checks every entry, and gives the tags of the run.
  std::set<char> read_all() {
    std::set<char> tags;
    const auto reader = segments_->reader();
    for (std::uint64_t n = first(); n < end(); ++n) {
      const JournalEntry got = reader->read_after(cursor_before(n).after).value();
      const Event& event = got.batch->events()[0];
      EXPECT_TRUE(got.from == cursor_before(n) && got.through == cursor_before(n + 1) &&
                  got.captured == second(n) && event.table->id == n % 3 &&
                  event.new_row[0].text() == std::to_string(n))
          << n;
      tags.insert(event.new_row[1].text().front());
    }
    EXPECT_FALSE(reader->read_after(cursor_before(end()).after));
    return tags;
  }

  sim::TornFiles disk_;
  Segments::Options options_{"/state/journal", {1, "epoch"}, 256 * kKiB};
  std::optional<Segments> segments_;
  char tag_ = 'a';
};

TEST_F(JournalSegments, ReadsFromAnywhereWithTheSameShapes) {
  fill(1, 60);
  EXPECT_EQ(disk_.writes(), 59);
  EXPECT_EQ(disk_.syncs(), 0);
  EXPECT_EQ(segments_->size(), disk_.used());
  read_all();
  EXPECT_EQ(disk_.reads(), names().size());

  const auto reader = segments_->reader();
  const auto table_of = [&](std::uint64_t n) {
    return reader->read_after(Position::begin_of(Lsn{(10 * n) + 5}))->batch->events()[0].table;
  };
  const Table* const table = table_of(58);
  EXPECT_EQ(table_of(4), table);
  EXPECT_EQ(table_of(1), table);
  EXPECT_EQ(table_of(2)->columns[0].type, table->columns[0].type);
  EXPECT_FALSE(reader->read_after({}));

  ASSERT_TRUE(segments_->append(entry(60, 50 * kKiB)));
  ASSERT_TRUE(segments_->append({cursor_before(61), cursor_before(70), second(61)}));
  EXPECT_GT(reader->read_after(cursor_before(60).after)->batch->bytes(), 50 * kKiB);
  EXPECT_EQ(reader->read_after(cursor_before(65).after)->batch, nullptr);
}

TEST_F(JournalSegments, KeepsWhatWasSyncedThroughPowerCuts) {
  for (std::uint64_t seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    sim::Random random{seed};
    disk_.lose_everything();
    reopen();
    std::uint64_t next = 1;
    // The entries from `needed` up to `synced` must survive.
    std::uint64_t needed = 1;
    std::uint64_t synced = 0;
    for (int step = 0; step < 40; ++step) {
      const std::size_t choice = random.below(12);
      if (choice < 5) {
        disk_.fail_writes(random.one_in(10));
        for (auto left = random.below(9); left > 0 && segments_->append(entry(next, 5000));
             --left) {
          ++next;
        }
        disk_.fail_writes(false);
      } else if (choice < 7) {
        disk_.fail_syncs(random.one_in(4));
        if (segments_->sync()) synced = next;
        disk_.fail_syncs(false);
      } else if (choice < 9) {
        needed = random.between(needed, next);
        segments_->trim(cursor_before(needed).after);
      } else if (choice == 9) {
        segments_->clear();
        ++tag_;
        needed = next = random.between(1, next);
        synced = 0;
      } else {
        segments_.reset();
        if (!random.one_in(4)) disk_.power_cut(random);
        // A crash may come between a sync and the save that records it.
        const bool is_recorded = needed < synced && random.one_in(2);
        reopen(is_recorded ? cursor_before(synced).boundary : Lsn{});
        if (needed < synced && !is_recorded) {
          ASSERT_TRUE(segments_->sync());
        }
        if (segments_->run()) {
          const std::set<char> tags = read_all();
          ASSERT_EQ(tags.size(), 1);
          ASSERT_TRUE(needed >= synced || tags.contains(tag_));
          if (needed >= synced) {
            // The run may be an older one, which goes on under its own tag.
            tag_ = *tags.begin();
            needed = first();
            synced = 0;
          }
        }
      }
      if (needed < synced) {
        ASSERT_LE(first(), needed);
        ASSERT_GE(end(), synced);
      }
      if (segments_->run()) next = end();
      needed = segments_->run() ? std::min(needed, next) : next;
      ASSERT_EQ(names().empty(), !segments_->run());
    }
    segments_.reset();
  }
}

TEST_F(JournalSegments, StartsFromHeadersBelowTheSyncedOffset) {
  fill(1, 100);
  ASSERT_TRUE(segments_->sync());
  reopen(cursor_before(100).boundary);
  EXPECT_EQ(disk_.reads(), names().size() + 1);
  fill(100, 120);
  disk_.fail_syncs(true);
  EXPECT_FALSE(segments_->sync());
  EXPECT_EQ(end(), 100);
  read_all();
}

TEST_F(JournalSegments, TrimsWholeSegmentsUnderReaders) {
  fill(1, 60);
  const auto reader = segments_->reader();
  ASSERT_TRUE(reader->read_after(cursor_before(1).after));
  segments_->trim(cursor_before(50).after, second(30));
  EXPECT_THAT(first(), AllOf(testing::Gt(18), testing::Le(30)));
  EXPECT_FALSE(reader->read_after(cursor_before(2).after));
  segments_->trim(cursor_before(50).after);
  EXPECT_THAT(first(), AllOf(testing::Gt(38), testing::Le(50)));
  segments_->trim(cursor_before(60).after);
  EXPECT_FALSE(segments_->run());
  EXPECT_THAT(disk_.list("/state"), IsEmpty());
}

TEST_F(JournalSegments, FindsTheStartOfATransactionByTime) {
  EXPECT_FALSE(segments_->find(second(1)));
  fill(1, 20);
  Cursor from = cursor_before(20);
  for (std::uint64_t n = 20; n < 50; ++n) {
    JournalEntry part = entry(n);
    part.from = from;
    if (n < 49) part.through = {Position::change(Lsn{205}, n), Lsn{200}};
    from = part.through;
    ASSERT_TRUE(segments_->append(part));
  }
  fill(50, 70);
  reopen(cursor_before(70).boundary);
  EXPECT_TRUE(segments_->find(second(0)) == cursor_before(1));
  EXPECT_TRUE(segments_->find(second(15)) == cursor_before(15));
  EXPECT_TRUE(segments_->find(second(48)) == cursor_before(20));
  EXPECT_TRUE(segments_->find(second(99)) == cursor_before(70));
  segments_->trim(Position::change(Lsn{205}, 30));
  EXPECT_TRUE(segments_->find(second(0)) == cursor_before(50));
}

TEST_F(JournalSegments, StopsAtMaxSizeAndTheDisksLastTenth) {
  disk_.set_capacity(100'000);
  std::uint64_t next = 1;
  while (segments_->append(entry(next))) ++next;
  EXPECT_THAT(disk_.used(), AllOf(testing::Gt(88'000), testing::Le(90'000)));
  EXPECT_EQ(segments_->room(), 90'000 - disk_.used());
  disk_.set_capacity(kGiB);
  while (segments_->append(entry(next))) ++next;
  EXPECT_THAT(disk_.used(), AllOf(testing::Gt(254 * kKiB), testing::Le(256 * kKiB)));

  // The refused entry brings a shape, which the segment must not take for written.
  segments_->clear();
  fill(1, 2);
  EXPECT_FALSE(segments_->append(entry(2, 300 * kKiB)));
  fill(2, 5);
  read_all();
}

TEST_F(JournalSegments, ReportsDamageAndCutsTheRunBeforeIt) {
  fill(1, 60);
  file(2)->write_at(5000, "!");
  EXPECT_THAT(error_of<JournalDamaged>([&] { read_all(); }), HasSubstr("checksum"));
  segments_->cut_at_damage();
  EXPECT_EQ(names().size(), 3);
  EXPECT_EQ(segments_->size(), disk_.used());
  fill(end(), 60);
  read_all();

  disk_.remove(options_.directory / names().at(3));
  EXPECT_THAT(error_of<JournalDamaged>([&] { read_all(); }), HasSubstr("No such file"));
  segments_->cut_at_damage();
  file(1)->write_at(5000, "!");
  reopen();
  EXPECT_EQ(names().size(), 2);
  read_all();
}

TEST_F(JournalSegments, RemovesAnotherEpochAndRefusesALaterFormat) {
  fill(1, 30);
  options_.epoch.id = "another";
  reopen();
  EXPECT_THAT(names(), IsEmpty());

  fill(1, 2);
  std::string preamble = "TIDEJRNL";
  journal::ByteWriter out{preamble};
  out.word(2);
  out.word(XXH3_64bits(preamble.data(), preamble.size()));
  file(0)->write_at(0, preamble);
  EXPECT_THAT(error_of<StopError>([&] { reopen(); }), HasSubstr("journal format 2"));
  EXPECT_EQ(names().size(), 1);
}

TEST_F(JournalSegments, KeepsRealFilesPrivateWhateverTheUmask) {
  namespace fs = std::filesystem;
  const TemporaryDirectory home;
  options_.directory = home.path() / "made" / "journal";
  for (const mode_t mask : {0, 0277}) {
    const mode_t before = ::umask(mask);
    segments_.emplace(local_files(), options_);
    fill(1, 20);
    ::umask(before);
    ASSERT_TRUE(segments_->sync());
    for (const auto& found : fs::recursive_directory_iterator{home.path()}) {
      EXPECT_EQ(static_cast<int>(found.status().permissions()), found.is_directory() ? 0700 : 0600);
    }
    segments_.emplace(local_files(), options_);
    EXPECT_EQ(end(), 20);
    read_all();
    segments_->clear();
    EXPECT_FALSE(fs::exists(options_.directory));
  }
  replace_file(options_.directory, "not a directory");
  segments_.emplace(local_files(), options_);
  EXPECT_FALSE(segments_->run());
  EXPECT_FALSE(segments_->append(entry(1)));
}

}  // namespace
}  // namespace tidemark
