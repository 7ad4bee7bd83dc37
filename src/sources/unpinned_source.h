// Base classes for a source that creates nothing on its server and cannot pin its log there, unlike
// a replication slot. Several steps of the contract are no-ops for such a source.
#pragma once

#include "config/config.h"
#include "sources/source.h"

namespace tidemark {

class UnpinnedProbe : public SourceProbe {
 public:
  void nudge() final {}
  Lsn reachable(std::optional<Lsn> offset) final;
  bool retains_for(const SourceMemory& /*memory*/) final { return false; }
  void give_up_retention(std::uint64_t /*budget*/) final {}
};

class UnpinnedSource : public Source {
 public:
  Lsn reachable(std::optional<Lsn> offset) override { return probe(stop_)->reachable(offset); }
  void require_same_stream(const SourceMemory& memory) const final;
  [[nodiscard]] bool drop(const SourceMemory& memory, const DropRequest& request) const override;

 protected:
  UnpinnedSource(std::shared_ptr<const Config> config, std::stop_token stop)
      : config_{std::move(config)}, stop_{std::move(stop)} {}

  // Whether this kind of source wrote the memory's record.
  [[nodiscard]] virtual bool is_own(const SourceMemory& memory) const = 0;
  // The notes by which the next pipeline knows the earlier names in the memory's record, or in its
  // notes if it has no record. Empty if no rename is known.
  [[nodiscard]] virtual std::optional<std::string> notes_of_renames(
      const SourceMemory& memory) const = 0;

  [[nodiscard]] const std::shared_ptr<const Config>& config() const { return config_; }
  [[nodiscard]] const std::stop_token& stop() const { return stop_; }

 private:
  std::shared_ptr<const Config> config_;
  std::stop_token stop_;
};

}  // namespace tidemark
