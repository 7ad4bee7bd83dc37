// Which column a name in a sink's rules or routes means, while columns are renamed, dropped and
// added.
//
// A name stays with its column for as long as that exists. The state has each name's column number,
// and a sink whose name has gone to a newcomer is parked. So an open sink may read the present
// shape by its names, and only changes in other shapes need binding.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "config/shape_rule.h"

namespace tidemark {

// The columns that have, or have had, a name that one of the patterns matches.
std::vector<std::size_t> columns_ever_named(const std::vector<NamePattern>& patterns,
                                            const Table& table);
// As columns_ever_named(), but a pattern that matches a present name is not tried on former ones.
std::vector<std::size_t> columns_named(const std::vector<NamePattern>& patterns,
                                       const Table& table);

// Binds names in `then`, the shape of a change, to what they mean in `now`.
class NameBinding {
 public:
  // `handed_over` are the names whose column has been dropped since the change may have been made,
  // and which mean another now. All three must outlive the binding.
  NameBinding(const Table& then, const Table& now, const std::set<std::string>& handed_over)
      : then_{then}, now_{now}, handed_over_{handed_over} {}

  // Every name that a column has or has had, in either shape.
  [[nodiscard]] std::set<std::string> names() const;
  // An index into the columns of `then`.
  [[nodiscard]] std::optional<std::size_t> column_of(const std::string& name) const;
  // For a name without a column: whether it is just newer than the change, and so reads as null.
  [[nodiscard]] bool is_newer(const std::string& name) const;

 private:
  [[nodiscard]] bool is_dropped(const Column& column) const;

  const Table& then_;
  const Table& now_;
  const std::set<std::string>& handed_over_;
};

// Compares the column numbers that a sink's names have meant with those that they have now in
// `table`. Returns the names whose column has been dropped. Throws StopError if a name has left a
// column that still exists, unless a rule's `rebind` allows that.
std::set<std::string> names_handed_over(const std::map<std::string, int>& before,
                                        const std::map<std::string, int>& now,
                                        const std::vector<ShapeRule>& rules, const Table& table);

// Whether a rule's `rebind` passes the name to the column of that number.
bool is_rebound(const std::string& name, int number, const std::vector<ShapeRule>& rules,
                const Table& table);

}  // namespace tidemark
