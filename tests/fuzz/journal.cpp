#include <array>

#include "fuzz/target.h"
#include "journal/entry_codec.h"
#include "journal/segments.h"
#include "sim/torn_files.h"

namespace tidemark::fuzz {
namespace {

constexpr std::uint64_t kJournalEntries = 12;

std::shared_ptr<const Batch> sample_batch(std::uint64_t n, std::size_t text_size) {
  const auto mood = std::make_shared<Type>(Type{.name = "mood", .labels = Texts{"sad", "ok"}});
  const auto table = std::make_shared<Table>();
  table->id = n % 2;
  table->name = {"public", "t"};
  table->columns = {{"id", mood}, {"v", std::make_shared<Type>(Type{TypeKind::Array, "a", mood})}};
  table->key = {0};
  const std::string text(text_size, 'x');
  const std::array row{Value{text}, Value{Value::Kind::Unchanged}};
  auto batch = std::make_shared<Batch>();
  batch->enter({.commit_lsn = Lsn{n}, .xid = 7, .time = Timestamp{}, .origin = "origin"});
  batch->add({.op = Op::Update, .table = table.get(), .seq = 1, .new_row = row});
  batch->add({.op = Op::Message, .seq = 2, .new_row = row});
  batch->add_commit(Lsn{n + 1});
  return batch;
}

// No mutation gets past a checksum, so the codec is given its bytes directly.
void fuzz_journal_codec(Input input) {
  const Isolated bytes{input.rest()};
  std::string encoded;
  try {
    encoded = encode_alone(*decode_alone(bytes.view()));
  } catch (const JournalDamaged&) {
    return;
  }
  ensure(encode_alone(*decode_alone(encoded)) == encoded, "a batch survives a round trip");
}

void spoil_segment(sim::TornFiles& disk, const std::filesystem::path& directory, Input edit) {
  const Texts names = disk.list(directory);
  if (names.empty()) return;
  const std::filesystem::path path = directory / names[edit.below(names.size())];
  const std::uint8_t action = edit.byte();
  const std::size_t block = edit.below(80);
  const std::size_t offset = (256 * block) + edit.byte();
  const auto file = disk.open(path, FileSystem::Access::Write);
  switch (action) {
    case 'r': disk.remove(path); break;
    case 't': file->truncate(offset); break;
    default: file->write_at(offset, edit.rest());
  }
}

void read_whole_run(const Segments& segments, const Texts& written) {
  const auto run = segments.run();
  if (!run) return;
  const auto reader = segments.reader();
  for (Cursor at = run->from; at != run->through;) {
    const auto entry = reader->read_after(at.after);
    ensure(entry && entry->from == at && entry->batch &&
               encode_alone(*entry->batch) == written.at(at.boundary.offset()),
           "a run is unbroken, and holds what was written");
    at = entry->through;
  }
}

void fuzz_journal_segments(Input input) {
  sim::TornFiles disk;
  const Segments::Options options{
      "/journal", {1, "epoch"}, 256 * kKiB, Lsn{input.below(kJournalEntries + 1)}};
  std::optional<Segments> segments{std::in_place, disk, options};
  Texts written;
  for (std::uint64_t n = 0; n < kJournalEntries; ++n) {
    const JournalEntry entry{Cursor::at(Lsn{n}), Cursor::at(Lsn{n + 1}), {}, sample_batch(n, 2500)};
    ensure(segments->append(entry), "there is room");
    written.push_back(encode_alone(*entry.batch));
  }
  if (input.below(2) == 0) ensure(segments->sync(), "the disk works");
  const bool restarts = input.below(2) == 0;
  while (!input.empty()) spoil_segment(disk, options.directory, Input{input.part()});
  if (restarts) segments.emplace(disk, options);
  try {
    read_whole_run(*segments, written);
  } catch (const JournalDamaged&) {
    segments->cut_at_damage();
    read_whole_run(*segments, written);
  }
}

void fuzz_journal(Input input) {
  if (input.below(2) == 0) {
    fuzz_journal_codec(input);
  } else {
    fuzz_journal_segments(input);
  }
}

}  // namespace

Target journal_target() {
  return {"journal",
          fuzz_journal,
          {as_byte(0) + encode_alone(*sample_batch(1, 3)),
           "1000" + as_parts({"1wP0spoilt", "2tZ0"}), "1311" + as_parts({"1r", "0wa0spoilt"})},
          {"0r", "0tP0", "0wP0"}};
}

}  // namespace tidemark::fuzz
