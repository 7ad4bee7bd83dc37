#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "core/settings.h"
#include "sinks/sink.h"

namespace tidemark {

inline constexpr std::array<std::string_view, 8> kPostgresSinkKeys{
    "schema",        "create_tables", "alter_tables",   "add_columns",
    "fire_triggers", "two_way",       "progress_table", "password_command"};

// Another PostgreSQL's tables, exactly once and with source transactions whole. See
// docs/reference/postgres.md.
std::unique_ptr<Sink> make_postgres_sink(const Setting& url, const Setting& section);

}  // namespace tidemark
