#include "journal/recovery.h"

#include <algorithm>

#include "journal/damage.h"

namespace tidemark::journal {
namespace {

struct FoundSegment {
  std::uint64_t number = 0;
  std::uint64_t file_size = 0;
  StoredHeader stored;

  [[nodiscard]] bool follows(const FoundSegment& other) const {
    return stored.header.previous_token == other.stored.header.token;
  }
};

template <typename Read>
void read_until_damage(Read read) {
  try {
    read();
  } catch (const JournalDamaged&) {  // NOLINT(*-empty-catch): what was read before it stands
  } catch (const FileError& error) {
    if (!means_damage(error)) throw;
  }
}

// `found` is ascending and not empty.
std::deque<const FoundSegment*> choose_chain(const std::vector<FoundSegment>& found) {
  std::size_t anchor = found.size() - 1;
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i].stored.is_marked) anchor = i;
  }
  std::deque<const FoundSegment*> chain{&found[anchor]};
  for (std::size_t i = anchor; i-- > 0;) {
    if (chain.front()->follows(found[i])) chain.push_front(&found[i]);
  }
  for (std::size_t i = anchor + 1; i < found.size(); ++i) {
    if (found[i].follows(*chain.back())) chain.push_back(&found[i]);
  }
  return chain;
}

// Moves the segment's end over its sound records, up to `size`.
void scan(RecordScanner scanner, std::uint64_t size, std::uint64_t file_size,
          Position synced_through, Segment& segment) {
  read_until_damage([&] {
    while (segment.end.size < size) {
      scanner.next(std::min(size, file_size));
      segment.end = scanner.passed();
      // Lanes may depend on these entries already, so a later failed sync must leave them.
      if (segment.durable.through.after < synced_through) segment.durable = segment.end;
    }
  });
}

}  // namespace

std::vector<std::uint64_t> list_segments(FileSystem& files,
                                         const std::filesystem::path& directory) {
  std::vector<std::uint64_t> numbers;
  for (const std::string& name : files.list(directory)) {
    if (const auto number = segment_number(name)) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

std::deque<Segment> recover_run(FileSystem& files, const std::filesystem::path& directory,
                                const std::vector<std::uint64_t>& numbers, const Epoch& epoch,
                                Lsn synced_below) {
  std::vector<FoundSegment> found;
  for (const std::uint64_t number : numbers) {
    read_until_damage([&] {
      const std::filesystem::path path = segment_path(directory, number);
      const auto file = files.open(path, FileSystem::Access::Read);
      StoredHeader stored = read_header(*file, path);
      if (stored.header.epoch == epoch) found.push_back({number, file->size(), std::move(stored)});
    });
  }
  if (found.empty()) return {};

  const Position synced_through = Cursor::at(synced_below).after;
  const auto chain = choose_chain(found);
  std::deque<Segment> run;
  for (std::size_t i = 0; i < chain.size(); ++i) {
    const FoundSegment& file = *chain[i];
    const StoredHeader* const next = i + 1 < chain.size() ? &chain[i + 1]->stored : nullptr;
    const std::uint64_t size = next != nullptr ? next->header.previous.size : file.file_size;
    Segment segment = Segment::empty(file.number, file.stored.header, file.stored.size);

    if (next != nullptr && next->header.previous.through.after <= synced_through &&
        size <= file.file_size) {
      segment.end = segment.durable = next->header.previous;
      segment.is_synced = file.stored.is_marked && next->is_marked;
    } else {
      scan(RecordScanner{files, directory, segment}, size, file.file_size, synced_through, segment);
      if (next != nullptr && next->is_marked) segment.durable = segment.end;
    }
    if (!segment.has_entries()) break;
    run.push_back(segment);
    if (next == nullptr || segment.end.size != size ||
        segment.end.through != next->header.previous.through) {
      break;
    }
  }
  return run;
}

}  // namespace tidemark::journal
