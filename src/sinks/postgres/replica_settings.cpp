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
  section.read_flag("create_tables", settings.create_tables);
  section.read_flag("add_columns", settings.add_columns);
  section.read_flag("fire_triggers", settings.fire_triggers);
  if (const auto* s = section.find("two_way")) settings.two_way = s->boolean();
  if (const auto* s = section.find("progress_table"))
    settings.progress_table = read_table_name(s->string(), *s);
  if (const auto* s = section.find("shape"))
    settings.rules_digest = hex(sha256(s->digest()).substr(0, 8));
  return settings;
}

}  // namespace tidemark::replica
