#include "sinks/search/rebuild.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"

namespace tidemark::search {

std::string rebuilt_name(const std::string& live, const std::string& rebuild) {
  return fmt::format("{}-{}", live, rebuild.substr(0, 8));
}

std::string obstacle_to_replacing(Cluster& cluster, const Index& live) {
  if (live.has_guests())
    return fmt::format("index {} is shared with another pipeline", live.name());
  const Selection ours = live.own_documents();
  std::uint64_t others = 0;
  for_each_hit(cluster, live.name(), {}, [&](const Hit& hit) {
    if (hit.version < ours.lowest || hit.version >= ours.ceiling) ++others;
  });
  if (others == 0) return {};
  return fmt::format(
      "index {} has {} documents that others wrote, which only shared = false would give up",
      live.name(), others);
}

void create_like(Cluster& cluster, const Index& live, const std::set<std::string>& outgrown,
                 const std::string& name) {
  const Json old = cluster.call("GET", '/' + percent_encode(live.name())).front();
  Json settings = member(old, {"settings", "index"});
  for (const char* const own : {"uuid", "version", "creation_date", "provided_name", "history",
                                "resize", "blocks", "verified_before_close"})
    settings.erase(own);
  Json mappings = old.at("mappings");
  for (const char* const claims : {"tidemark", "tidemark_guests"}) mappings["_meta"].erase(claims);
  for (const std::string& column : outgrown)
    mappings["properties"].erase(column.substr(0, column.find('.')));
  cluster.call("PUT", '/' + percent_encode(name),
               {{"settings", {{"index", settings}}}, {"mappings", mappings}});
}

void replace_index(Cluster& cluster, const Index& live, Index& next) {
  if (!refresh_index(cluster, next.name()))
    throw RetryError{fmt::format("index {} has been deleted", next.name())};
  const Json found = cluster.call("GET", '/' + percent_encode(live.name()));
  const std::string old = found.begin().key();
  Json aliases = member(found.front(), {"aliases"});
  Json actions = Json::array();
  if (old == live.name()) {
    actions.push_back({{"remove_index", {{"index", old}}}});
    aliases[old] = Json::object();
  } else {
    next.amend([&](Claim& claim) { claim.replaces = old; });
    for (const auto& alias : aliases.items())
      actions.push_back({{"remove", {{"index", old}, {"alias", alias.key()}}}});
  }
  for (const auto& alias : aliases.items()) {
    Json action = alias.value();
    action.update({{"index", next.name()}, {"alias", alias.key()}});
    actions.push_back({{"add", action}});
  }
  cluster.call("POST", "/_aliases", {{"actions", actions}});
}

void delete_replaced(Cluster& cluster, Index& live) {
  if (live.our_claim().replaces.empty()) return;
  delete_index(cluster, live.our_claim().replaces);
  live.amend([](Claim& claim) { claim.replaces.clear(); });
}

void delete_index(Cluster& cluster, const std::string& name) {
  const Answer gone = cluster.send("DELETE", '/' + percent_encode(name));
  if (!gone.ok() && gone.status != 404) throw_error(gone.status, gone.body, "delete index " + name);
}

}  // namespace tidemark::search
