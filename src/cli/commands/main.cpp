#include <CLI/CLI.hpp>

#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "core/error.h"
#include "os/log.h"
#include "os/process.h"

namespace tidemark {
namespace {

constexpr const char* kMainFooter = R"(Exit codes:
  0 done, 1 stopped and needs a person, 2 usage or config, 3 check, verify, redrive or cutover found
  something, 75 gave up without progress, or wait timed out

Examples:
  tidemark init --source postgres://app@db/shop --sink kafka://broker:9092 -o tidemark.toml
  tidemark tail --source postgres://app@db/shop --table orders
  tidemark run --source postgres://app@db/shop --table orders --sink file:changes
  tidemark run -c tidemark.toml)";

constexpr const char* kInitExamples = R"(Examples:
  tidemark init --source postgres://app@db/shop --sink kafka://broker:9092 -o tidemark.toml
  tidemark init --source mysql://cdc@db/shop --table orders --sink redis://cache > tidemark.toml)";

constexpr const char* kRunExamples = R"(Examples:
  tidemark run --source postgres://app@db/shop --table orders --table users
  tidemark run --source postgres://app@db/shop --table 'billing.*' --sink file:changes
  tidemark run -c tidemark.toml --until now)";

constexpr const char* kTailExamples = R"(Examples:
  tidemark tail --source postgres://app@db/shop --table orders
  tidemark tail -c tidemark.toml | jq .new)";

constexpr const char* kDropExamples = R"(Examples:
  tidemark drop -c tidemark.toml --dry-run
  tidemark drop --source postgres://app@db/shop --name shop)";

constexpr const char* kFelderaSqlExamples = R"(Examples:
  tidemark feldera-sql --source postgres://app@db/shop --table orders --table users
  tidemark feldera-sql -c tidemark.toml > tables.sql)";

constexpr const char* kImportExamples = R"(Examples:
  tidemark import connector.json --sink kafka://broker:9092 > tidemark.toml
  tidemark import worker.properties connector.properties > tidemark.toml)";

constexpr const char* kBackfillExamples = R"(Examples:
  tidemark backfill -c tidemark.toml orders --sink search
  tidemark backfill -c tidemark.toml orders --where 'placed > current_date' --rate 5000)";

constexpr const char* kReindexExamples = R"(Examples:
  tidemark reindex -c tidemark.toml orders --sink search --rate 5000)";

constexpr const char* kCutoverExamples = R"(Examples:
  tidemark cutover -c tidemark.toml --sink replica)";

constexpr const char* kVerifyExamples = R"(Examples:
  tidemark verify -c tidemark.toml
  tidemark verify -c tidemark.toml --sink cache --table orders --repair --json)";

constexpr const char* kCheckExamples = R"(Examples:
  tidemark check --source postgres://app@db/shop --table orders --sink kafka://broker:9092
  tidemark check -c tidemark.toml)";

constexpr const char* kStatusExamples = R"(Examples:
  tidemark status -c tidemark.toml
  tidemark status -c tidemark.toml --json | jq .lag)";

constexpr const char* kWaitExamples = R"(Examples:
  tidemark wait -c tidemark.toml --lsn now
  tidemark wait -c tidemark.toml --lsn 0/16B3E08 --sink search --timeout 5s)";

CLI::App& add_command(CLI::App& app, const std::string& name, const char* job,
                      const std::string& examples, PipelineFlags& flags) {
  CLI::App& command = *app.add_subcommand(name, job)->footer(examples);
  const auto add = [&](const char* names, auto& value, const char* value_name, const char* help) {
    command.add_option(names, value, help)->option_text(value_name);
  };
  add("-c,--config", flags.config_file, "FILE", "Config file; flags override it");
  add("--source", flags.source, "URL", "postgres://, mysql://, mongodb://, or libpq's keywords");
  add("--table", flags.tables, "NAME", "A table or a glob; repeatable");
  add("--sink", flags.sinks, "URL",
      "stdout: (the default), file:DIR, kafka://HOST:PORT and others; repeatable");
  add("--name", flags.name, "NAME", "Names the slot, publication and state (default: default)");
  add("--state-dir", flags.state_dir, "DIR",
      "Default: $STATE_DIRECTORY, else .tidemark beside the config file");
  add("--log-format", flags.log_format, "FORMAT", "text (the default) or json");
  add("--log-level", flags.log_level, "LEVEL", "debug, info (the default), warning or error");
  return command;
}

CLI::App& add_init(CLI::App& app, PipelineFlags& flags, std::optional<std::string>& output) {
  CLI::App& command = add_command(
      app, "init", "Print a commented config for the source's tables, and change nothing",
      kInitExamples, flags);
  for (const char* const name : {"--config", "--state-dir", "--log-format", "--log-level"})
    command.remove_option(command.get_option(name));
  command.get_option("--source")->required();
  command.get_option("--table")->description("A table or a glob; repeatable (default: all)");
  command.add_option("-o,--output", output, "Write it to this file, which must not exist")
      ->option_text("FILE");
  return command;
}

void add_backfill_options(CLI::App& command, BackfillFlags& flags) {
  command.add_option("TABLE", flags.table, "A table with a key, or a document")->required();
  command.add_option("--rate", flags.rate, "At most this many rows a second")
      ->check(CLI::Range(1, 1'000'000'000))
      ->option_text("ROWS");
  command.add_flag("--no-wait", flags.no_wait, "Return once it is queued");
  command.add_flag("--cancel", flags.cancel, "End the table's " + command.get_name());
}

// Adds a subcommand for each Verb. Parsing one of them sets `chosen`.
void add_verbs(CLI::App& app, PipelineFlags& flags, ReplayFlags& replay,
               std::optional<Verb>& chosen) {
  const auto add = [&](Verb verb, const char* job, const char* more = "") -> CLI::App& {
    const std::string name{verb_name(verb)};
    CLI::App& command = add_command(
        app, name, job,
        fmt::format("Examples:\n  tidemark {} -c tidemark.toml --sink events{}", name, more),
        flags);
    command.get_option("--sink")->option_text("NAME")->description("A sink's name; repeatable");
    return *command.callback([&chosen, verb] { chosen = verb; });
  };
  add(Verb::Pause, "Close a sink and keep its changes for it, also through restarts");
  add(Verb::Resume, "Have a paused or parked sink go on");
  add(Verb::Skip, "Move the row that has parked a sink to its dead letters");
  add(Verb::Redrive, "Send a sink's dead letters again");
  CLI::App& command =
      add(Verb::Replay, "Send a log again what the journal has kept", " --since 1h");
  command.add_option("--since", replay.since, "What was captured within this time")
      ->option_text("DURATION");
  command.add_option("--from", replay.from, "What was committed from here on")->option_text("LSN");
  add(Verb::Reload, "Have the running pipeline take its changed config, or one sink's part of it");
  add(Verb::Forget, "Give up the changes that are kept for a log that has left the config");
  add(Verb::Acknowledge, "Clear the report of outbox events that a sink may have missed");
}

// The parser would print stray arguments, and one may be a URL with its password.
std::string describe_usage_error(const CLI::App* app, const CLI::Error& error) {
  std::string problem = error.what();
  if (dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr) {
    const std::vector<std::string> extras = app->remaining(true);
    const std::string first = extras.empty() ? "" : extras.front();
    const auto plain = first.find_first_not_of("abcdefghijklmnopqrstuvwxyz-_");
    problem = fmt::format("unexpected argument {}{}", first.substr(0, plain),
                          plain == std::string::npos ? "" : "...");
  }
  return fmt::format("tidemark: {}. Fix: see tidemark --help, or tidemark COMMAND --help\n",
                     problem);
}

ExitCode parse_and_run(int argc, char** argv) {
  CLI::App app{"Streams the committed changes of PostgreSQL, MySQL, MariaDB or MongoDB.",
               "tidemark"};
  app.footer(kMainFooter)->require_subcommand(0, 1)->failure_message(describe_usage_error);
  app.set_version_flag("--version", "tidemark " TIDEMARK_VERSION);

  PipelineFlags flags;
  std::optional<std::string> until;
  DropOptions drop_options;

  std::optional<std::string> init_output;
  CLI::App& init = add_init(app, flags, init_output);
  CLI::App& run = add_command(app, "run", "Create what is missing, load the tables, and stream",
                              kRunExamples, flags);
  run.add_option("--format", flags.format, "json (the default), debezium, row or keys")
      ->option_text("FORMAT");
  run.add_option("--until", until, "Stop once all that committed by then is confirmed")
      ->option_text("now|LSN");
  run.add_option("--listen", flags.listen, "Serve the status page, metrics and API here")
      ->option_text("HOST:PORT");
  CLI::App& check = add_command(
      app, "check",
      "Test the source and the sinks, change nothing, and print each problem with its fix",
      kCheckExamples, flags);
  bool status_as_json = false;
  CLI::App& status = add_command(app, "status", "Say where the pipeline stands, running or not",
                                 kStatusExamples, flags);
  status.add_flag("--json", status_as_json, "Print it as JSON");
  WaitFlags wait_flags;
  CLI::App& wait = add_command(
      app, "wait", "Return once a position is visible in the sinks; --sink may choose among them",
      kWaitExamples, flags);
  wait.add_option("--for", wait_flags.tables,
                  "A table that the sinks must not leave out; repeatable")
      ->option_text("TABLE");
  wait.add_option("--lsn,--gtid", wait_flags.lsn, "All that was committed up to here")
      ->required()
      ->option_text("now|LSN|GTID");
  wait.add_option("--timeout", wait_flags.timeout, "Exit with 75 after this long (default: 30s)")
      ->option_text("DURATION");

  bool shows_hidden = false;
  CLI::App& tail = add_command(app, "tail", "Print live changes, and leave nothing behind",
                               kTailExamples, flags);
  tail.add_flag("--show-hidden", shows_hidden,
                "Also print the columns that the config's sinks hide");

  CLI::App& drop =
      add_command(app, "drop", "Remove the pipeline's state, and any slot and publication",
                  kDropExamples, flags);
  drop.add_flag("--dry-run", drop_options.dry_run, "Only say what would be removed");
  drop.add_flag("--force", drop_options.force, "Even if the state is for another server or slot");

  const CLI::App& feldera_sql = add_command(
      app, "feldera-sql", "Print Feldera's CREATE TABLE statements for the source's tables",
      kFelderaSqlExamples, flags);

  BackfillFlags backfill_flags;
  CLI::App& backfill = add_command(
      app, "backfill", "Have the running pipeline read a table again; --sink may name one sink",
      kBackfillExamples, flags);
  backfill.add_option("--where", backfill_flags.condition, "Only rows that meet this condition")
      ->option_text("SQL");
  add_backfill_options(backfill, backfill_flags);
  CLI::App& reindex = add_command(
      app, "reindex", "Fill a new search index beside a table's own, and then move an alias to it",
      kReindexExamples, flags);
  add_backfill_options(reindex, backfill_flags);

  std::string cutover_timeout = "1m";
  CLI::App& cutover =
      add_command(app, "cutover",
                  "Prepare the PostgreSQL sink that --sink names for the application to move to",
                  kCutoverExamples, flags);
  cutover.add_option("--timeout", cutover_timeout, "For the sink to catch up (default: 1m)")
      ->option_text("DURATION");
  for (CLI::App* const command : {&init, &run, &check, &cutover}) {
    command->add_flag("--create-tables", flags.create_tables,
                      "Give each PostgreSQL sink the source's whole schema");
  }

  VerifyFlags verify_flags;
  CLI::App& verify = add_command(
      app, "verify", "Compare sinks with the source; --sink and --table may choose among them",
      kVerifyExamples, flags);
  verify.add_flag("--repair", verify_flags.repair, "Send the rows at fault again");
  verify.add_flag("--json", verify_flags.json, "Print the report as JSON");

  ReplayFlags replay_flags;
  std::optional<Verb> verb;
  add_verbs(app, flags, replay_flags, verb);

  std::vector<std::string> import_files;
  std::optional<std::string> import_sink;
  std::optional<std::string> import_offsets;
  CLI::App& import =
      *app.add_subcommand("import", "Print the config that matches a Debezium connector's")
           ->footer(kImportExamples);
  import
      .add_option("FILE", import_files,
                  "The connector's config, and the worker's; JSON or properties")
      ->required();
  import.add_option("--sink", import_sink, "The brokers, unless a file names them")
      ->option_text("URL");
  import
      .add_option("--offsets", import_offsets,
                  "A MySQL or MongoDB connector's offsets, to go on from")
      ->option_text("FILE");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitCode::Done : ExitCode::Usage;
  }
  // What makes or removes a pipeline must be told which.
  if (!run.parsed() && !drop.parsed() && !init.parsed()) default_to_config_here(flags);
  bool found_something = false;
  if (init.parsed()) {
    init_command(flags, init_output);
  } else if (run.parsed()) {
    run_command(flags, until);
  } else if (check.parsed()) {
    found_something = check_command(flags);
  } else if (status.parsed()) {
    status_command(flags, status_as_json);
  } else if (wait.parsed()) {
    if (!wait_command(flags, wait_flags)) return ExitCode::GaveUp;
  } else if (tail.parsed()) {
    tail_command(flags, shows_hidden);
  } else if (feldera_sql.parsed()) {
    feldera_sql_command(flags);
  } else if (backfill.parsed() || reindex.parsed()) {
    backfill_flags.rebuilds = reindex.parsed();
    backfill_command(flags, backfill_flags);
  } else if (cutover.parsed()) {
    found_something = cutover_command(flags, cutover_timeout);
  } else if (verify.parsed()) {
    found_something = verify_command(flags, verify_flags);
  } else if (verb) {
    found_something = verb_command(*verb, flags, replay_flags);
  } else if (import.parsed()) {
    import_command(import_files, import_sink, import_offsets);
  } else if (drop.parsed()) {
    drop_command(flags, drop_options);
  } else {
    fmt::print(stderr, "{}", app.help());
    return ExitCode::Usage;
  }
  return found_something ? ExitCode::FoundSomething : ExitCode::Done;
}

ExitCode run_and_report(int argc, char** argv) {
  try {
    prepare_process();
    return parse_and_run(argc, argv);
  } catch (const UsageError& error) {
    log::error("{}", error.what());
    return ExitCode::Usage;
  } catch (const GaveUp& error) {
    log::error("giving up: {}. The next run goes on from here, and a slot keeps its WAL until then",
               error.what());
    return ExitCode::GaveUp;
  } catch (const std::exception& error) {
    log::error("{}", error.what());
    return ExitCode::NeedsPerson;
  }
}

}  // namespace
}  // namespace tidemark

int main(int argc, char** argv) { return static_cast<int>(tidemark::run_and_report(argc, argv)); }
