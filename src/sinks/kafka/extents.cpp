#include "sinks/kafka/extents.h"

#include <fmt/core.h>

#include <algorithm>

#include "os/log.h"
#include "os/stored_json.h"

namespace tidemark::kafka {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kExtentsFormat = 1;
constexpr Duration kSaveInterval = 60s;
constexpr Duration kLookInterval = 2s;
constexpr Duration kLookPatience = 500ms;
constexpr std::size_t kTopicsPerLook = 20;

// A missing topic has an extent without partitions.
std::map<std::string, Extent> present_extents(Admin& admin, const std::set<std::string>& names) {
  const TopicDescriptions topics = admin.describe(names);
  std::map<std::string, Ends> ends = admin.ends(topics);
  std::map<std::string, Extent> extents;
  for (const std::string& name : names) extents[name] = {};
  for (const auto& [name, topic] : topics)
    extents[name] = {topic.id, topic.partitions, std::move(ends[name])};
  return extents;
}

}  // namespace

bool Extent::is_empty() const {
  return std::ranges::all_of(ends, [](std::int64_t end) { return end <= 0; });
}

bool Extent::is_lost_in(const Extent& now) const {
  if (is_empty()) return false;
  if (now.ends.size() < ends.size() || (!id.empty() && !now.id.empty() && id != now.id))
    return true;
  for (std::size_t partition = 0; partition < ends.size(); ++partition) {
    if (now.ends[partition] >= 0 && now.ends[partition] < ends[partition]) return true;
  }
  return false;
}

Extents::Extents(Notes notes, std::string cluster)
    : notes_{std::move(notes)}, cluster_{std::move(cluster)}, saved_{notes_.load().value_or("")} {
  if (saved_.empty()) return;
  were_kept_ = stored::parse(
      saved_, notes_.place, kExtentsFormat,
      "delete it; a topic that was replaced meanwhile may then go unnoticed",
      [this](const stored::Json& document) {
        if (document.at("cluster").get<std::string>() != cluster_) return false;
        for (const stored::Json& topic : document.at("topics")) {
          const Extent extent{topic.at("id").get<std::string>(),
                              stored::whole_number<int>(topic.at("key_partitions")),
                              topic.at("ends").get<Ends>(), topic.at("lost").get<bool>()};
          if ((extent.key_partitions == 0 && !extent.lost) ||
              extent.key_partitions > std::ssize(extent.ends))
            throw std::invalid_argument{"a number of partitions is out of range"};
          extents_[topic.at("name").get<std::string>()] = extent;
        }
        return true;
      });
}

Extent* Extents::find(const std::string& name) {
  return followed_.contains(name) ? &extents_.at(name) : nullptr;
}

std::set<std::string> Extents::follow(Admin& admin, const std::set<std::string>& names) {
  std::set<std::string> lost;
  for (auto& [name, now] : present_extents(admin, names)) {
    Extent& known = extents_[name];
    if (known.lost || known.is_lost_in(now)) {
      lost.insert(name);
    } else if (!known.is_empty()) {
      now.key_partitions = known.key_partitions;
      for (std::size_t partition = 0; partition < known.ends.size(); ++partition)
        now.ends[partition] = std::max(now.ends[partition], known.ends[partition]);
    }
    known = std::move(now);
    followed_.insert(name);
  }
  return lost;
}

void Extents::start() {
  has_started_ = true;
  save();
  // The first records are worth a save at once.
  earliest_save_ = Clock::now();
  next_look_ = Clock::now() + kLookInterval;
}

void Extents::acknowledged(Extent& extent, std::int32_t partition, std::int64_t offset) {
  // A broker need not tell the offset of a record that it was sent twice.
  if (offset < 0) return;
  if (partition >= std::ssize(extent.ends)) extent.ends.resize(partition + 1);
  std::int64_t& end = extent.ends[partition];
  if (offset < end) report_loss(extent);
  if (end <= 0) has_news_ = true;
  end = offset + 1;
}

void Extents::watch(Client& client) {
  throw_if_lost();
  if (Clock::now() >= (has_news_ ? earliest_save_ : latest_save_)) save();
  const Instant before = Clock::now();
  if (before < next_look_) return;
  look_at_some(client);
  const Instant after = Clock::now();
  next_look_ = after + std::clamp<Duration>(20 * (after - before), kLookInterval, 30s);
  throw_if_lost();
}

void Extents::look_at_some(Client& client) {
  // Copied first, because records may be acknowledged after the brokers have answered.
  std::map<std::string, Extent> known;
  std::set<std::string> names;
  auto next = followed_.upper_bound(last_looked_at_);
  for (; next != followed_.end() && names.size() < kTopicsPerLook; ++next) {
    if (extents_.at(*next).is_empty()) continue;
    known[*next] = extents_.at(*next);
    names.insert(*next);
  }
  last_looked_at_ = next == followed_.end() ? "" : *names.rbegin();
  try {
    Admin admin{client, kLookPatience};
    for (const auto& [name, now] : present_extents(admin, names)) {
      if (known[name].is_lost_in(now)) {
        report_loss(extents_.at(name));
      } else if (now.ends.size() > known[name].ends.size()) {
        throw RetryError{fmt::format("topic {} has gained partitions", name)};
      }
    }
  } catch (const NoAnswer& error) {
    log::debug("{}", error.what());
  } catch (const MayPass& refusal) {
    // A refusal matters only once there is something to write, and is reported then.
    log::debug("{}", refusal.what());
  }
}

void Extents::throw_if_lost() {
  if (!has_loss_) return;
  save();
  const auto lost = std::ranges::find_if(
      followed_, [this](const std::string& name) { return extents_.at(name).lost; });
  throw RetryError{fmt::format("topic {} was deleted, or has lost records", *lost)};
}

void Extents::close() noexcept {
  try {
    if (has_started_) save();
  } catch (const std::exception& error) {
    log::debug("cannot save {}: {}", notes_.place, error.what());
  }
}

void Extents::save() {
  const Instant before = Clock::now();
  stored::Json topics = stored::Json::array();
  for (const auto& [name, extent] : extents_) {
    if (extent.is_empty() && !extent.lost) continue;
    topics.push_back({{"name", name},
                      {"id", extent.id},
                      {"key_partitions", extent.key_partitions},
                      {"ends", extent.ends},
                      {"lost", extent.lost}});
  }
  std::string text =
      stored::Json{{"format", kExtentsFormat}, {"cluster", cluster_}, {"topics", topics}}.dump();
  if (text != saved_) notes_.save(text);
  saved_ = std::move(text);
  has_news_ = false;
  // With thousands of new topics, saving takes at most a tenth of the time.
  const Instant after = Clock::now();
  earliest_save_ = after + (10 * (after - before));
  latest_save_ = after + kSaveInterval;
}

}  // namespace tidemark::kafka
