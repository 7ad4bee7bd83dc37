#pragma once

#include "sources/postgres/postgres_survey.h"
#include "sources/postgres/stream/slot_window.h"

namespace tidemark::postgres {

// Decides when a backlog is worth reading in windows, and makes them. See docs/catch-up.md.
//
// Between two windows nothing holds the slot. An advisory lock on the control connection keeps
// other Tidemarks out meanwhile.
class CatchUp {
 public:
  // There is no catching up before `not_before`, which outlives this object.
  CatchUp(const PostgresSurvey& survey, Instant& not_before)
      : survey_{survey}, source_{survey.config().source}, not_before_{not_before} {}

  // Whether a switch may throw away that many bytes of unfinished transactions.
  [[nodiscard]] bool may_read_again(std::uint64_t unfinished) const;
  void note_no_room() { had_no_room_ = true; }
  // Whether the next question below would be looked into.
  [[nodiscard]] bool is_due(const ChangeReader::Conditions& conditions, Instant now) const;
  // Ask between transactions. On true, control is held until it is given up.
  bool take_control_if_worthwhile(Lsn received, const ChangeReader::Conditions& conditions,
                                  Instant now);
  Connection& control() { return *control_; }
  void give_up_control() { control_.reset(); }

  // From where the slot stands. Null near the head.
  std::unique_ptr<SlotWindow> next_window(const ChangeStream::Options& options,
                                          const ChangeReader::Conditions& conditions);
  // Whether another is worth trying. With `rereads`, this one was cut short on purpose.
  bool end_window(Lsn confirmed, Duration time_to_build, const ChangeReader::Conditions& conditions,
                  bool rereads);
  // False if windows already use the server's own logical_decoding_work_mem.
  bool try_larger_pieces() { return std::exchange(wants_small_pieces_, false); }
  void rest(std::string_view why);

 private:
  [[nodiscard]] std::optional<Lsn> window_end(const SourceHealth& wal, Lsn start,
                                              std::optional<Lsn> until) const;
  [[nodiscard]] bool would_decode_too_much_again(const SourceHealth& wal) const;
  [[nodiscard]] Connection connect() const;
  bool take_control();

  const PostgresSurvey& survey_;
  const SourceConfig& source_;
  Instant& not_before_;
  std::unique_ptr<Connection> control_;
  std::optional<Instant> watched_since_;
  Duration busy_before_{};
  bool had_no_room_ = false;
  bool wants_small_pieces_ = true;
  Lsn start_;
  Lsn end_;
};

}  // namespace tidemark::postgres
