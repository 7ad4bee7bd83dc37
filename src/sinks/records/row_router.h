#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "format/record_encoder.h"
#include "sinks/records/route_list.h"
#include "sinks/sink.h"

namespace tidemark {

// One value as a part of a topic's name. No two values give the same text, and none can add a dot
// or a wildcard.
std::string route_part(Value value);

// Stands before an encoder, and fills {row.COLUMN} in topics and headers. See
// docs/reference/routing.md.
class RowRouter final : private RecordOutput {
 public:
  // Refuses tables whose rows it cannot route. `context` and `encoder` must outlive the router.
  RowRouter(const RecordContext& context, RecordEncoder& encoder, const SinkContext& sink);

  // The routes that the table's rows have been sent to so far.
  const RouteList::Routes& routes_of(const Table& table) {
    return routes_.of(plan_for(table).family);
  }
  // The events that encode() is about to be given, so that one save covers their new routes.
  void expect(std::span<const Event> events) { expected_ = events; }
  void encode(const Event& event, SourceRows& source, RecordOutput& out);

 private:
  // A template for one shape of one table.
  struct Form {
    // What stands before each column, and after the last.
    std::vector<std::string> literals;
    // Nothing for one that this shape lacks, which counts as null.
    std::vector<std::optional<std::size_t>> columns;
  };

  struct Plan {
    std::shared_ptr<const Table> table;
    Form topic;
    std::string family;
    std::vector<Form> headers;
  };

  void check(const Table& table, const SinkContext& sink) const;
  [[nodiscard]] Form form_for(const TextTemplate& form, const Table& table) const;
  const Plan& plan_for(const Table& table);
  // Nothing if the row does not carry a column.
  static std::optional<std::string> route_of(const Plan& plan, Row row);
  void admit(const Plan& plan, const std::string& route, const Event& event);
  [[nodiscard]] bool has_room_for(std::string_view route) const;
  void admit_expected(const Plan& plan);
  void encode_row(const Event& event, const Plan& plan);
  bool depart(const Event& event, const Plan& plan, std::string_view to);
  void depart_from_any(const Event& event, const Plan& plan, std::string_view to);
  void send(const Event& event, const Plan& plan, std::string_view route);
  void add(const Record& record) override;

  const RecordContext& context_;
  RecordEncoder& encoder_;
  RouteList routes_;
  std::map<TableId, Plan> plans_;
  // Those of the delivery that come after the event in hand.
  std::span<const Event> expected_;
  // These are for the event in hand.
  SourceRows* source_ = nullptr;
  RecordOutput* out_ = nullptr;
  std::vector<std::optional<std::string>> header_values_;
  std::vector<RecordHeader> headers_;
};

}  // namespace tidemark
