#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "config/config.h"
#include "sinks/sink.h"
#include "sources/source.h"
#include "state/state.h"
#include "transform/shaper.h"

// What one sink gets of a survey's tables.
namespace tidemark {

// Whether the sink gets this table. Works even if the sink's other settings are wrong.
bool gets_table(const SinkConfig& sink, const SurveyedTable& table);
// As gets_table(), but a log also gets a table that is gone and may have changes left for it.
bool gets_changes(const SinkConfig& sink, const SurveyedTable& table);
// The tables whose changes a sink gets, as it gets them, and what it calls them. Throws UsageError.
std::vector<SinkTable> tables_for(const SinkConfig& sink, const Survey& survey);
Shaper shaper_for(const SinkConfig& sink, const Survey& survey);
// Null unless the sink gets outbox events.
const OutboxConfig* outbox_for(const Config& config, const SinkConfig& sink);
// Whether the sink gets the table by key and with every operation, so that later changes correct
// any row.
bool gets_by_key(const Config& config, const SinkConfig& sink, const SurveyedTable& table);

// See require_rules_to_match() and require_rules_to_work().
void require_shape_to_match(const SinkConfig& sink, const Survey& survey);

// Outbox tables are checked, and left out. The notes are left to the caller.
SinkContext context_for(const Config& config, const Survey& survey, const SinkConfig& sink,
                        const State& state, const std::stop_token& stop);

// Every change to the sink's tables that its settings let through. It refers to the config.
Route route_for(const Config& config, const Survey& survey, const SinkConfig& sink);

// Runs `action`, adding the sink's name to any error.
void blaming_sink(const std::string& name, const std::function<void()>& action);

}  // namespace tidemark
