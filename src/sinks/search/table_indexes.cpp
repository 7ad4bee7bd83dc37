#include "sinks/search/table_indexes.h"

#include <fmt/core.h>

#include "format/json_text.h"
#include "os/log.h"
#include "sinks/search/rebuild.h"

namespace tidemark::search {

TableIndexes::TableIndexes(Setup setup)
    : setup_{std::move(setup)}, live_{std::make_unique<Place>(setup_, setup_.name)} {
  const std::string& rebuild = live_->index.our_claim().next;
  if (rebuild.empty()) return;
  next_ = std::make_unique<Place>(setup_, rebuilt_name(setup_.name, rebuild));
  if (!live_->index.is_ours() || !next_->index.is_ours()) next_.reset();
}

TableStatus TableIndexes::status(bool is_asked_to_rebuild) const {
  const Claim& claim = live_->index.our_claim();
  TableStatus status{.lost = !live_->index.is_ours(),
                     .variant = setup_.name,
                     .has_other_writers = live_->index.has_guests()};
  if (status.lost) return status;
  status.rebuild = next_ ? claim.next : claim.made_by;
  // A rebuild that is not wanted any more is about to be removed.
  const Place& latest = next_ && is_asked_to_rebuild ? *next_ : *live_;
  status.needs_rebuild =
      setup_.mappings != Mappings::Dynamic && !latest.fields.unfit(shape()).empty();
  if (status.needs_rebuild || is_asked_to_rebuild)
    status.rebuild_obstacle = obstacle_to_replacing(setup_.cluster, live_->index);
  if (const auto guessed = live_->fields.misguessed(shape());
      !guessed.empty() && !status.rebuild_obstacle.empty()) {
    throw StopError{
        fmt::format("the server guessed a field for {} that does not suit its values, and the "
                    "index cannot be replaced: {}",
                    json_string(*guessed.begin()), status.rebuild_obstacle),
        R"(set the sink's index to a new name, which is then loaded; or to keep the field, set mappings = "dynamic")"};
  }
  return status;
}

void TableIndexes::start(const std::string& rebuild, const Json& settings, const Epoch& epoch) {
  Index& live = live_->index;
  delete_replaced(setup_.cluster, live);
  const std::string wanted = rebuild == live.our_claim().made_by ? "" : rebuild;
  if (const std::string begun = live.our_claim().next;
      !begun.empty() && (begun != wanted || !next_)) {
    delete_index(setup_.cluster, rebuilt_name(setup_.name, begun));
    next_.reset();
  }
  live.amend([&](Claim& claim) { claim.next = wanted; });
  live_->fields.follow(shape());
  // Only an index that is ours at open() can be planned a rebuild.
  if (wanted.empty() && live.came_with_documents() == true &&
      !live_->fields.misguessed(shape()).empty())
    throw RetryError{fmt::format("index {} has guessed fields that must be replaced", setup_.name)};
  if (wanted.empty()) return;
  if (!next_) {
    const std::string name = rebuilt_name(setup_.name, wanted);
    // A person who asks for one wants today's templates and settings.
    if (const auto outgrown = live_->fields.unfit(shape()); !outgrown.empty())
      create_like(setup_.cluster, live, outgrown, name);
    next_ = std::make_unique<Place>(setup_, name);
    log::info("filling index {} to replace {}", name, setup_.name);
  }
  next_->index.claim(settings, epoch, 0, false);
  is_outgrown_ = !live_->fields.unfit(shape()).empty();
  next_->index.amend([&](Claim& claim) {
    claim.made_by = wanted;
    for (const std::string& column : live.json_columns()) {
      if (is_outgrown_ && next_->index.properties().contains(column))
        claim.json_columns.insert(column);
    }
  });
  next_->fields.follow(shape());
}

void TableIndexes::finish_rebuild() {
  if (!next_) return;
  check();
  if (const std::string obstacle = obstacle_to_replacing(setup_.cluster, live_->index);
      !obstacle.empty())
    throw RetryError{obstacle};
  replace_index(setup_.cluster, live_->index, next_->index);
  log::info("{} is now an alias of index {}", setup_.name, next_->index.name());
  live_ = std::exchange(next_, nullptr);
  live_->index.go_by(setup_.name);
  delete_replaced(setup_.cluster, live_->index);
}

void TableIndexes::check() {
  live_->index.check();
  if (next_) next_->index.check();
}

}  // namespace tidemark::search
