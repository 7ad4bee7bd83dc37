#include "sinks/postgres/replica_settings.h"

#include "core/digest.h"
#include "core/name_settings.h"
#include "core/text.h"
#include "pgwire/connection.h"

namespace tidemark::replica {

ReplicaSettings ReplicaSettings::read(const Setting& url, const Setting& section) {
  if (const auto problem = postgres::connection_string_problem(url.string())) {
    url.reject(*problem,
               "write postgres://user:password@host:5432/database, percent-encoding the password");
  }
  ReplicaSettings settings{{url.string(), PasswordCommand{section}}, section.key()};
  section.read_text("schema", settings.schema);
  if (const auto* s = section.find("create_tables")) {
    settings.copies_schema = s->is_string();
    if (settings.copies_schema && s->string() != "full")
      s->reject("is not a choice", R"(write true, false or "full")");
    settings.create_tables = settings.copies_schema || s->boolean();
  }
  for (const char* const key : {"schema", "rename"}) {
    if (const auto* s = section.find(key); s != nullptr && settings.copies_schema)
      s->reject("cannot go with a full copy, which keeps every name",
                "remove it, or set create_tables = true");
  }
  if (const auto* s = section.find("shape"); s != nullptr && settings.copies_schema)
    s->reject(
        "cannot go with a full copy, whose defaults, checks and bounds would show what is hidden",
        "set create_tables = true");
  section.read_flag("alter_tables", settings.alter_tables);
  if (const auto* s = section.find("add_columns")) settings.add_columns = s->boolean();
  section.read_flag("fire_triggers", settings.fire_triggers);
  if (const auto* s = section.find("two_way")) settings.two_way = s->boolean();
  if (const auto* s = section.find("progress_table"))
    settings.progress_table = read_postgres_table_name(*s);
  if (const auto* s = section.find("shape"))
    settings.rules_digest = hex(sha256(s->digest()).substr(0, 8));
  return settings;
}

}  // namespace tidemark::replica
