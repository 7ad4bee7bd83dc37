#pragma once

#include "sources/postgres/postgres_survey.h"
#include "sources/postgres/stream/slot_window.h"
#include "sources/postgres/stream/window_queue.h"

namespace tidemark::postgres {

// Decides when a backlog is worth reading in windows, and opens them. See
// docs/internals/catch-up.md.
//
// For most of that time nothing holds the slot. An advisory lock on the control connection keeps
// other Tidemarks out meanwhile.
class CatchUp {
 public:
  enum class Outcome : std::uint8_t {
    // It gave its last frame, or the server refused it.
    Ended,
    // Most of it was of transactions that end beyond it.
    InVain,
    // It was cut short, to be read again with other settings.
    ToBeReread,
  };

  // There is no catching up before `not_before`, which outlives this object.
  CatchUp(const PostgresSurvey& survey, Instant& not_before, CrashPoint crash_point);
  CatchUp(const CatchUp&) = delete;
  CatchUp& operator=(const CatchUp&) = delete;
  ~CatchUp() = default;

  // Whether leaving the walsender may throw away that many bytes of unfinished transactions.
  [[nodiscard]] bool may_read_again(std::uint64_t unfinished) const;
  void note_no_room() { had_no_room_ = true; }
  // Whether the next question below would be looked into.
  [[nodiscard]] bool is_due(const ChangeReader::Conditions& conditions, Instant now) const;
  // Ask between transactions. On true, control is held until it is given up.
  bool take_control_if_worthwhile(Lsn received, const ChangeReader::Conditions& conditions,
                                  Instant now);
  Connection& control() { return *control_; }
  void give_up_control();

  // The window that goes on from `confirmed`, where the slot stands. Null if the walsender should.
  std::unique_ptr<Window> next_window(Lsn confirmed, const ChangeStream::Options& options,
                                      const ChangeReader::Conditions& conditions);
  // Call often while a window is built, read and made durable.
  void build_ahead(Window& current, Instant now);
  // After `window`, the slot stands at `confirmed`. Returns whether another is worth trying.
  bool end_window(const SlotWindow& window, Outcome outcome, Lsn confirmed,
                  const ChangeReader::Conditions& conditions);
  // Call once that window is closed.
  void free_wal(Lsn confirmed, const ChangeReader::Conditions& conditions);
  // False if windows already use the server's own logical_decoding_work_mem.
  bool try_larger_pieces() { return std::exchange(wants_small_pieces_, false); }
  void rest(std::string_view why);

 private:
  [[nodiscard]] bool would_decode_too_much_again(const SourceHealth& wal) const;
  [[nodiscard]] std::uint64_t usual_temp_file_limit() const;
  [[nodiscard]] Connection connect() const;
  bool take_control();
  WindowQueue::Bounds bounds_for(const SourceHealth& wal);
  std::unique_ptr<Window> open(const WindowSpan& span, WindowQueue::Origin origin);

  const PostgresSurvey& survey_;
  const SourceConfig& source_;
  Instant& not_before_;
  CrashPoint crash_point_;
  std::unique_ptr<Connection> control_;
  WindowQueue queue_;
  ChangeStream::Options options_;
  // The temporary slot of the window that was opened last.
  std::string last_copy_;
  // The WAL budget less the retained WAL, which bounds a window that is longer than usual.
  std::uint64_t room_in_budget_ = 0;
  // The position that restart_lsn was last brought up to.
  Lsn advanced_to_;
  Instant next_look_ahead_;
  std::optional<Instant> watched_since_;
  Duration busy_before_{};
  bool had_no_room_ = false;
  bool wants_small_pieces_ = true;
};

}  // namespace tidemark::postgres
