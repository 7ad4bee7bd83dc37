#include "transform/dead_letters.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "config/shape_plan.h"
#include "core/text.h"
#include "format/json_events.h"
#include "format/json_text.h"
#include "format/temporal.h"
#include "journal/entry_codec.h"

namespace tidemark {
namespace {

// The encoder knows tables by id, and is given only this one.
void write_lone_event(Event event, Buffer& out) {
  const auto table =
      event.table == nullptr ? std::make_shared<Table>() : std::make_shared<Table>(*event.table);
  table->id = 0;
  if (event.table != nullptr) event.table = table.get();
  JsonEventEncoder{{table->name.table}}.encode(event, out);
}

// JSON has neither the columns' types nor the server's own text, which a redrive needs.
void write_exact(const Event& event, const std::vector<ShapeRule>& rules, Buffer& out) {
  Batch batch;
  batch.enter(*event.transaction);
  batch.add(event);
  out.append(R"(,"rules":)");
  write_json_string(out, event.table == nullptr ? "" : digest_of_rules(rules, *event.table));
  out.append(R"(,"exact":")");
  write_base64(out, encode_alone(batch));
  out.append('"');
}

// Whether one of the file's last letters ends so.
bool has_lately(const File& file, std::uint64_t size, std::string_view ending) {
  std::string tail(std::min<std::uint64_t>(size, (4 * kMiB) + ending.size()), '\0');
  tail.resize(file.read_at(size - tail.size(), tail));
  return tail.find(ending) != std::string::npos;
}

}  // namespace

bool DeadLetters::add(const Event& event, std::string_view reason) {
  const File& file = file_ ? *file_ : open(sink_.dead_letter_file);
  Buffer line;
  line.append(fmt::format(R"({{"format":1,"sink":{},"time":")", json_string(sink_.name)));
  write_iso_instant(line, wall_clock_now());
  line.append(fmt::format(R"(","reason":{},"event":)", json_string(as_utf8(reason))));
  write_lone_event(event, line);
  const std::size_t exact_at = line.size();
  write_exact(event, sink_.shape, line);
  line.append("}\n");
  // A skipped change comes again each time that a later one of its transaction parks the lane.
  if (!sink_.sets_rows_aside && event.position() &&
      has_lately(file, size_, line.view().substr(exact_at)))
    return false;
  file.write_at(size_, line.view());
  size_ += line.size();
  return true;
}

// A line that a crash cut short was not durable, so its row comes again.
const File& DeadLetters::open(const std::filesystem::path& path) {
  const std::filesystem::path directory = std::filesystem::absolute(path).parent_path();
  make_directories(directory);
  const File& file = file_.emplace(path, O_RDWR | O_CREAT);
  sync_directory(directory);
  std::string block(4 * kKiB, '\0');
  for (size_ = file.size(); size_ > 0;) {
    const std::uint64_t start = size_ - std::min<std::uint64_t>(size_, block.size());
    const std::string_view text{block.data(),
                                file.read_at(start, std::span{block}.first(size_ - start))};
    size_ = start + (text.rfind('\n') + 1);
    if (size_ > start) break;
  }
  file.truncate(size_);
  return file;
}

void DeadLetters::sync() {
  if (!file_) return;
  file_->sync();
  file_.reset();
}

}  // namespace tidemark
