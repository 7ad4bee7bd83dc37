#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "config/outbox_config.h"
#include "config/shape_rule.h"
#include "core/arena.h"
#include "core/source_rows.h"

namespace tidemark {

// Turns an outbox table's rows, and messages with the outbox's prefix, into Op::Outbox events.
class OutboxRouter {
 public:
  // `tables` are the shapes at start-up. Refuses an outbox that lacks a configured column.
  // Of the sink's `rules`, only their `rebind` counts.
  OutboxRouter(const OutboxConfig& config, const std::vector<std::shared_ptr<const Table>>& tables,
               const std::vector<ShapeRule>& rules = {});

  // By field, the source's number for the column that fills it in an outbox's present shape.
  [[nodiscard]] std::map<std::string, int> numbers_read(const Table& outbox) const;

  // Any other event comes back as it is. The result's table lasts until the next call.
  Event route(const Event& event, SourceRows& source, Arena& arena);

 private:
  struct Plan {
    std::shared_ptr<const Table> source;
    // Null if the source is no outbox.
    std::shared_ptr<const Table> events;
    // For each of fields_, its column in the source.
    std::vector<std::optional<std::size_t>> columns;
    // Only for a collection: in the place of `events`, where the payload is an object or an array.
    std::shared_ptr<const Table> json_events;
  };

  void check(const Table& table) const;
  [[nodiscard]] std::optional<std::size_t> find_column(const Table& table,
                                                       const std::string& field) const;
  [[nodiscard]] Plan plan(const Table& table) const;
  Event route_document(const Event& event, Row row, const Plan& plan, Arena& arena) const;
  Event route_message(const Event& message, Arena& arena) const;
  Event make(Event event, const Table& events, Row fields, Arena& arena) const;

  const OutboxConfig& config_;
  // What fills the event's columns from its key on, and then what the topic names. Any may be
  // empty.
  std::vector<std::string> fields_;
  std::vector<std::string> column_names_;
  std::map<TableId, std::shared_ptr<const Table>> at_start_;
  // The fields that the config has passed on to the column that now has their name.
  std::set<std::pair<TableId, std::string>> rebound_;
  std::map<TableId, Plan> plans_;
  // For events from messages, by the kind of their payload.
  std::shared_ptr<const Table> text_messages_;
  std::shared_ptr<const Table> json_messages_;
};

}  // namespace tidemark
