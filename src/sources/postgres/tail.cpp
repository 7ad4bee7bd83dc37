#include "os/log.h"
#include "sources/postgres/commands.h"
#include "sources/postgres/stream/slot_reader.h"

namespace tidemark::postgres {
namespace {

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

void publish_for_tail(SourceSetup& setup, const SourceMemory& memory, const std::string& own_name,
                      const std::string& usual_name) try {
  setup.use_own_publication(own_name, kOwner);
  // For its refusals, which come before anything is locked.
  setup.describe(memory, [](const SourceSchema&) {});
  setup.sql().until_locks_are_free([&] { setup.publish(memory); });
} catch (const StopError& error) {
  // Nobody can make it for us, since its name is new each time.
  if (error.fix().find("CREATE PUBLICATION") == std::string_view::npos) throw;
  throw StopError{
      error.cause(),
      fmt::format("connect as the tables' owner, or have them add the tables to publication {}",
                  usual_name)};
}

}  // namespace

Source::Tail tail(const std::shared_ptr<const Config>& config, const SourceMemory& memory,
                  StreamRequest request, const std::function<void(const Survey&)>& accept) {
  const Endpoint& endpoint = config->source.endpoint;
  // Declared first, so that it runs after the transaction of a failed start is gone.
  std::shared_ptr<Cleanup> cleanup;
  SourceSetup setup{*config, request.stop};
  const std::string name = fmt::format(
      "{}{}", kNamePrefix, setup.replication().query("SELECT pg_backend_pid()").front().text(0));
  cleanup = std::make_shared<Cleanup>(endpoint, name);
  drop_leftovers(endpoint, name);

  if (!setup.is_published(memory))
    publish_for_tail(setup, memory, name, config->source.publication);
  std::shared_ptr<PostgresSurvey> survey;
  setup.describe(memory, [&](SourceSchema schema) {
    survey = std::make_shared<PostgresSurvey>(config, std::move(schema), setup.sql(), memory);
  });
  accept(*survey);
  const SourceSchema& schema = survey->schema();
  warn_of_omissions(schema.catalog, schema.publication, schema.tables);
  request.released =
      create_slot(setup.replication(), setup.sql(), {.name = name, .temporary = true}).point;
  log::info("streaming from slot {} at {}", name, request.released.text());
  return {survey, std::make_unique<SlotReader>(
                      SlotReader::Setup{survey, std::move(request), name, nullptr, cleanup},
                      std::move(setup.replication()))};
}

}  // namespace tidemark::postgres
