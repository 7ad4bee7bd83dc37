#pragma once

#include <map>
#include <set>
#include <string>

#include "core/notes.h"

namespace tidemark {

// The topics that one sink has made from rows' values, which a truncate must all reach. Each is
// saved before its first record is sent. A stored format: see docs/internals/state.md.
class RouteList {
 public:
  using Routes = std::set<std::string, std::less<>>;

  // What was saved under another template is dropped.
  RouteList(Notes notes, std::string topic_template);

  // A family is the template with all but the columns filled in. The result stays valid.
  const Routes& of(const std::string& family) { return families_[family]; }
  [[nodiscard]] std::size_t size() const;
  // The route is listed at once, but is durable only after save().
  void add(const std::string& family, const std::string& route) { families_[family].insert(route); }
  void save() const;

 private:
  Notes notes_;
  std::string template_;
  std::map<std::string, Routes> families_;
};

}  // namespace tidemark
