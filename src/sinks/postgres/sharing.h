#pragma once

#include "sinks/postgres/replica_settings.h"
#include "sinks/postgres/writers.h"

namespace tidemark::replica {

// Decides from the settings and the evidence whether a table may hold rows that others wrote.
class Sharing {
 public:
  Sharing(const ReplicaSettings& settings, const SinkContext& context)
      : said_{context.shared}, is_two_way_{settings.two_way.value_or(false)} {}

  // Why the table counts as shared. Nothing if it is ours alone.
  [[nodiscard]] std::optional<std::string> reason(const Writers& writers, const Target& target,
                                                  const Claim& claim) const {
    if (!said_ && is_two_way_) return "under two_way it holds rows of its own";
    return reason_against_truncate(writers, target, claim);
  }

  // For the source's own TRUNCATE. Under two_way the destination's rows are the source's too, and
  // go with it.
  [[nodiscard]] std::optional<std::string> reason_against_truncate(const Writers& writers,
                                                                   const Target& target,
                                                                   const Claim& claim) const {
    if (said_)
      return *said_ ? std::optional<std::string>{"the sink has shared = true"} : std::nullopt;
    if (const auto other = writers.other_writer(target, claim))
      return "it has another writer, \"" + *other + '"';
    if (claim.held_rows && !is_two_way_) return "it held rows before the first load";
    return std::nullopt;
  }

 private:
  std::optional<bool> said_;
  bool is_two_way_;
};

}  // namespace tidemark::replica
