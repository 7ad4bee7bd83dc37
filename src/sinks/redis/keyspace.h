// Whose keys a cache's are. A key does not say who wrote it, so each sink lists the forms of its
// keys in its progress hash, with whether it found any there before it first wrote one. A form is
// shared if it did, or if another sink's hash lists one that could give the same keys. The hash
// can be evicted, so the sink's notes repeat what it found.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sinks/redis/form_notes.h"
#include "sinks/redis/key_pattern.h"
#include "sinks/redis/transactions.h"

namespace tidemark::redis {

// Gives each page of SCAN. `connection` is asked before each. An empty `type` stands for any.
void scan_keys(const std::function<Connection&()>& connection, const std::string& glob,
               std::string_view type, const std::stop_token& stop,
               const std::function<void(Reply keys)>& on_page);

class Keyspace {
 public:
  struct Owner {
    std::string progress_key;
    std::string pipeline;
    // Empty if it is not known.
    std::string source;
    // Of the keys that it writes: "hash" or "string".
    std::string type;
    std::optional<bool> shared;
    // Its state records one of the sink's tables, so it may have run on another source.
    bool has_run = false;
    Notes notes;
    std::stop_token stop;
  };
  struct Form {
    TableName table;
    KeyPattern keys;
    // The sink has never been sent the table.
    bool is_new = false;
  };

  Keyspace() = default;
  explicit Keyspace(Owner owner) : owner_{std::move(owner)} {}

  // These change nothing.
  // Throws StopError if the progress hash is that of a pipeline of the same name.
  void require_own_progress(Connection& redis) const;
  [[nodiscard]] bool is_shared(Connection& redis, const Form& form) const;
  [[nodiscard]] const Owner& owner() const { return owner_; }

  // Lists the forms, and says which are shared.
  void claim(Transactions& redis, const std::map<TableId, Form>& forms, SinkStatus& status);
  // Before the first key of the form is written.
  void begin_writing(Transactions& redis, const Form& form);
  // For a TRUNCATE or a reload. False if no key of the form is ours. Throws shared_destination() if
  // ours cannot be told from others'.
  bool may_remove_all(Transactions& redis, const Form& form, bool for_load);
  // These three need claim().
  [[nodiscard]] const FormNotes::Contents& contents() const { return notes_.contents; }
  void save_contents(FormNotes::Contents contents);
  // Whether the form had others' keys, and we have written none.
  [[nodiscard]] bool has_only_found(const std::string& glob) const;
  // Marks the hashes of our pipeline as dropped, so that a successor may replace their keys.
  void release(Connection& redis) const;
  void stop_on(std::stop_token stop) { owner_.stop = std::move(stop); }

 private:
  using Fields = Transactions::Fields;
  // Progress hashes, by their keys.
  using Hashes = std::map<std::string, Fields>;

  // Who wrote a form's keys before this sink, and writes them no more.
  enum class Predecessor : std::uint8_t { None, RenamedSink, Dropped };

  [[nodiscard]] Predecessor predecessor_of(const Hashes& others, const Form& form) const;
  // The user or an old progress hash says that the form's keys are ours.
  [[nodiscard]] bool is_taken_over(const Transactions::Fields& hash, const Form& form) const;
  // True if it takes over keys that a dropped pipeline left.
  bool add_claims(Transactions& redis, const std::map<TableId, Form>& forms, bool has_notes) const;
  // Brings notes_ up to date with the hash. True if that changed them.
  bool note(const Transactions& redis, const Form& form);
  [[nodiscard]] Hashes other_hashes(Connection& redis) const;
  [[nodiscard]] bool is_of_our_pipeline(const std::string& key, const Fields& hash) const;
  [[nodiscard]] std::optional<std::string> other_writer(const Hashes& others, const Form& form,
                                                        bool must_be_sure) const;
  [[nodiscard]] std::set<TableId> forms_with_keys(Connection& redis,
                                                  const std::map<TableId, Form>& forms) const;

  Owner owner_;
  // Valid from claim() on.
  FormNotes notes_;
};

}  // namespace tidemark::redis
