#include "sinks/records/route_list.h"

#include "core/error.h"
#include "os/stored_json.h"

namespace tidemark {
namespace {

constexpr unsigned kRouteListFormat = 1;

}  // namespace

RouteList::RouteList(Notes notes, std::string topic_template)
    : notes_{std::move(notes)}, template_{std::move(topic_template)} {
  const std::optional<std::string> text = notes_.load();
  if (!text) return;
  stored::parse(*text, notes_.place, kRouteListFormat,
                "delete it; a truncate then misses each topic that has had no row since",
                [this](const stored::Json& document) {
                  if (document.at("template") == template_) document.at("routes").get_to(families_);
                });
}

std::size_t RouteList::size() const {
  std::size_t count = 0;
  for (const auto& [family, routes] : families_) count += routes.size();
  return count;
}

void RouteList::save() const {
  notes_.save(stored::text_of(kRouteListFormat, {{"template", template_}, {"routes", families_}}));
}

}  // namespace tidemark
