#include "journal/segments.h"

#include "journal/run_scanner.h"
#include "journal/segment_writer.h"

namespace tidemark {

Segments::Reader::Reader(std::shared_ptr<journal::RunIndex> index)
    : scanner_{std::make_unique<journal::RunScanner>(std::move(index))} {}

Segments::Reader::~Reader() = default;

std::optional<JournalEntry> Segments::Reader::read_after(Position after) {
  return scanner_->read_after(after);
}

Segments::Segments(FileSystem& files, Options options)
    : index_{std::make_shared<journal::RunIndex>(files, std::move(options.directory))},
      writer_{std::make_unique<journal::SegmentWriter>(*index_, options)} {}

Segments::~Segments() = default;

std::optional<Segments::Run> Segments::run() const {
  const std::scoped_lock lock{index_->mutex};
  if (index_->segments.empty()) return std::nullopt;
  return Run{index_->segments.front().start.through, index_->segments.back().end.through};
}

std::uint64_t Segments::size() const {
  const std::scoped_lock lock{index_->mutex};
  return index_->size;
}

std::uint64_t Segments::size_after(Position position) const {
  const std::scoped_lock lock{index_->mutex};
  std::uint64_t size = 0;
  for (const journal::Segment& segment : index_->segments) {
    if (segment.end.through.after > position) size += segment.end.size;
  }
  return size;
}

std::optional<Cursor> Segments::find(Timestamp time) const {
  return journal::RunScanner{index_}.find(time);
}

std::unique_ptr<Segments::Reader> Segments::reader() const {
  return std::make_unique<Reader>(index_);
}

std::uint64_t Segments::room() const { return writer_->room(); }
void Segments::set_max_size(std::uint64_t max_size) { writer_->set_max_size(max_size); }
bool Segments::append(const JournalEntry& entry) { return writer_->append(entry); }
bool Segments::sync() { return writer_->sync(); }
void Segments::cut_at_damage() { writer_->cut_at_damage(); }
void Segments::clear() { writer_->clear(); }

void Segments::trim(Position needed_after, std::optional<Timestamp> keep_since) {
  writer_->trim(needed_after, keep_since);
}

}  // namespace tidemark
