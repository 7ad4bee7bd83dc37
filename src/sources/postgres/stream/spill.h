// A streamed transaction waits on disk until its commit arrives.
//
// Savepoints need no index in memory. A subtransaction gets its id after its parent, and while it
// is open only its descendants get later ones. So rolling back subtransaction X dooms exactly the
// messages at the end of the file whose id is X or later. The file is a stack of runs, one id each,
// and every run starts with a marker that says where the run before it began.
//
// The file is scratch: it has no name, is never synced, and after a reconnect the server sends the
// whole transaction again.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "core/event.h"
#include "os/record_file.h"

namespace tidemark::postgres {

class Spill {
 public:
  struct Message {
    std::string_view bytes;
    Lsn lsn;
  };

  Spill(const std::filesystem::path& directory, Xid top_xid, Lsn first_lsn);

  [[nodiscard]] Lsn first_lsn() const { return first_lsn_; }
  void append(Xid subxid, Message message);
  // Writes what is buffered and frees the buffer, so that a waiting transaction takes no memory.
  void rest() { records_.rest(); }
  void roll_back(Xid subxid);
  [[nodiscard]] std::uint64_t size() const { return records_.size(); }

  // The ids of the subtransactions whose messages remain, newest first, at most `count` at a time.
  // Empty once all have been given. Call after the last append.
  std::vector<Xid> take_subxids(std::size_t count);

  // The messages that remain, in order. Each is valid until the next call.
  std::optional<Message> read_next();

 private:
  struct Run {
    std::uint64_t start = 0;
    std::uint64_t xid = 0;
  };

  Run run_before(const Run& run);

  RecordFile records_;
  Xid top_xid_;
  Lsn first_lsn_;
  Run last_run_;
};

}  // namespace tidemark::postgres
