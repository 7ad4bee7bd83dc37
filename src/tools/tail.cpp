#include "tools/tail.h"

#include "os/log.h"
#include "transform/sink_view.h"
#include "tools/temporary_stream.h"

namespace tidemark {
namespace {

using namespace postgres;

// A publication cannot be temporary. Ours carries the process id of its walsender in its name, so
// that one left by a killed tail can be recognised and removed by the next.
constexpr std::string_view kNamePrefix = "tidemark_tail_";

// No slot can have this name, so no pipeline takes such a publication for its own.
constexpr const char* kOwner = "(tail)";

void drop_leftovers(const Endpoint& endpoint, const std::string& own_name) {
  Connection sql{endpoint};
  const Result names = sql.query(
      "SELECT pubname FROM pg_publication"
      " WHERE starts_with(pubname, $1) AND pg_has_role(pubowner, 'USAGE')"
      "   AND (pubname = $2 OR pubname NOT IN (SELECT $1 || pid FROM pg_stat_activity))",
      {std::string{kNamePrefix}, own_name});
  for (const ResultRow& row : names) {
    const auto publication = find_publication(sql, row.text(0));
    if (publication && is_owned_by(*publication, kOwner)) drop_publication(sql, publication->name);
  }
}

class Cleanup {
 public:
  Cleanup(Endpoint endpoint, std::string name)
      : endpoint_{std::move(endpoint)}, name_{std::move(name)} {}
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;

  ~Cleanup() {
    try {
      drop_leftovers(endpoint_, name_);
    } catch (const std::exception& error) {
      log::warning("publication {} may be left behind, for the next tail to remove: {}", name_,
                   error.what());
    }
  }

 private:
  Endpoint endpoint_;
  std::string name_;
};

SourceSchema schema_for(SourceSetup& setup, const std::string& own_name,
                        const std::string& usual_name) try {
  if (setup.is_published()) return setup.describe();
  setup.use_own_publication(own_name, kOwner);
  // For its refusals, which come before anything is locked.
  setup.describe();
  setup.sql().until_locks_are_free([&] { setup.publish(); });
  return setup.describe();
} catch (const StopError& error) {
  // Nobody can make it for us, since its name is new each time.
  if (error.fix().find("CREATE PUBLICATION") == std::string_view::npos) throw;
  throw StopError{
      error.cause(),
      fmt::format("connect as the tables' owner, or have them add the tables to publication {}",
                  usual_name)};
}

void tail(const Config& config, const std::vector<SinkConfig>& checked,
          const std::stop_token& stop) {
  // Declared first, so that it runs after the transaction of a failed start is gone.
  std::optional<Cleanup> cleanup;
  auto setup = std::make_unique<SourceSetup>(config, stop);
  const std::string name = fmt::format(
      "{}{}", kNamePrefix, setup->replication().query("SELECT pg_backend_pid()").front().text(0));
  cleanup.emplace(config.source.endpoint, name);
  drop_leftovers(config.source.endpoint, name);

  SourceSchema schema = schema_for(*setup, name, config.source.publication);
  for (const SinkConfig& sink : checked)
    blaming_sink(sink.name, [&] { require_shape_to_match(sink, schema); });
  const OpenSinks sinks{config, schema, stop};
  warn_of_omissions(schema.catalog, schema.publication, schema.tables);
  const SlotStart start =
      create_slot(setup->replication(), setup->sql(), {.name = name, .temporary = true});
  Connection replication = std::move(setup->replication());
  setup.reset();

  const StartFacts facts{.tables = std::vector<TableFacts>(schema.tables.size()),
                         .sinks = sinks.facts()};
  SinkLane lane = sinks.lane(0, plan_routes(facts, {}, start.point).front());
  lane.passes_over_bad_rows = true;
  stream_temporary_slot(config, schema, std::move(replication), std::move(lane),
                        {.slot = name, .offered = start.point, .stop = stop});
}

}  // namespace

void tail_changes(const Config& config, const std::vector<SinkConfig>& checked,
                  const std::stop_token& stop) {
  constexpr std::string_view kFix =
      "start tail again; it keeps no position, so use `tidemark run` to miss nothing";
  try {
    tail(config, checked, stop);
  } catch (const Cancelled&) {
    log::info("stopped");
  } catch (const GapError& gap) {
    throw StopError{gap.explanation(), kFix};
  } catch (const RetryError& error) {
    throw StopError{error.what(), kFix};
  }
}

}  // namespace tidemark
