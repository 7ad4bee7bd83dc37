// What each button asks of the pipeline, when it is of no use, and what it warns of first.
//
// `obstacle` says why the sink cannot take the action now. `question` is for an action that cannot
// be undone, and says what is lost. Both are given the sink's entry in the status.

const isMirror = (sink) => sink.kind === "mirror";
const isResting = (sink) => ["paused", "parked"].includes(sink.lane);
const cannotBeCompared = (sink) => !isMirror(sink) && "A log holds no rows that could be compared.";

const ACTIONS = {
  pause: {
    label: "Pause",
    route: "pause",
    obstacle: (sink) => sink.lane === "paused" && "It is paused already.",
  },
  resume: {
    label: "Resume",
    route: "resume",
    obstacle: (sink) => !isResting(sink) && !sink.error && sink.state !== "stuck" &&
      "It is not paused, parked or retrying.",
  },
  skip: {
    label: "Skip",
    route: "skip",
    // The pipeline refuses if the sink has gone on to another row since the question was put.
    parameters: (sink) => ({ row: sink.error.row }),
    obstacle: (sink) => !sink.error?.row && "No refused row is holding it up.",
    question: (sink) => ({
      title: `Skip this row in ${sink.name}?`,
      quote: sink.error.cause,
      text: [
        "The sink goes on without this change, which moves to its dead letter file. " +
          (isMirror(sink)
            ? "Its copy of the row stays wrong until you redrive it."
            : "Its readers lose the event's place in the order: a redrive can only add to the end."),
      ],
      yes: "Skip the row",
    }),
  },
  redrive: {
    label: "Redrive",
    route: "redrive",
    obstacle: (sink) => (sink.dead_letters_waiting === 0 && "It has no dead letters.") ||
      (isResting(sink) && `It is ${sink.lane}. Resume it first.`),
    question: (sink) => ({
      title: `Redrive ${plural(sink.dead_letters_waiting, "dead letter")} to ${sink.name}?`,
      text: [
        "A row with a key is sent as the source has it now, or as a delete if it is gone. Each " +
          "letter that arrives is removed from the file, and the values that it recorded are lost.",
        isMirror(sink)
          ? "For a row without a key, the sink's copy of the whole table is emptied and loaded again."
          : "The events are added after all that the log already has, and cannot be taken back.",
      ],
      yes: "Redrive",
    }),
  },
  acknowledge: {
    label: "Acknowledge",
    route: "acknowledge",
    question: (sink) => ({
      title: `Acknowledge the events that ${sink.name} may have missed?`,
      text: ["The problem is cleared. Events that you have not inserted again never reach the sink."],
      yes: "Acknowledge",
    }),
  },
  backfill: {
    label: "Backfill",
    route: "backfill",
    obstacle: (sink) => tablesOf(sink).length === 0 && "It has no tables yet.",
    question: (sink, table) => ({
      title: table ? `Backfill ${table} into ${sink.name}?` : `Backfill into ${sink.name}?`,
      text: [
        "Every row is read from the source again, while changes go on streaming.",
        isMirror(sink)
          ? "The sink's rows are overwritten, so edits made there are lost. Rows that the source " +
            "lacks are deleted, unless others write to that destination too."
          : "The log gets each row once more, as a read event. Those cannot be taken back.",
      ],
      tables: table ? null : tablesOf(sink),
      yes: "Start the backfill",
    }),
  },
  cancel: {
    label: "Cancel",
    route: "backfill",
    parameters: () => ({ cancel: true }),
    question: (sink, table) => ({
      title: `Cancel the backfill of ${table} into ${sink.name}?`,
      text: ["The rows sent so far stay. Its progress is lost: another backfill starts over."],
      yes: "Cancel the backfill",
      no: "Let it run",
    }),
  },
  verify: { label: "Verify", route: "verify", obstacle: cannotBeCompared },
  repair: {
    label: "Repair",
    route: "verify",
    parameters: () => ({ repair: true }),
    obstacle: cannotBeCompared,
    question: (sink, table) => ({
      title: `Repair ${table ?? "every table"} in ${sink.name}?`,
      text: [
        "The sink is compared with the source again. Rows that differ are overwritten and extra " +
          "rows are deleted, so what the sink holds for them now is lost.",
        "If a wrong row has no key, the sink's copy of its table is emptied and loaded again.",
      ],
      yes: "Repair",
    }),
  },
};

function tablesOf(sink) {
  return state.status.tables.filter((table) => table.sinks.includes(sink.name))
    .map((table) => table.name);
}
