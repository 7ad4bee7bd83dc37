function __tidemark_command -a name job
    complete -c tidemark -n __fish_use_subcommand -a $name -d $job
end

function __tidemark_flag -a commands
    complete -c tidemark -n "__fish_seen_subcommand_from $commands" $argv[2..]
end

complete -c tidemark -f
complete -c tidemark -s h -l help -d 'Print help'
complete -c tidemark -n __fish_use_subcommand -l version -d 'Print the version'

__tidemark_command init 'Print a commented config for the tables of a source'
__tidemark_command run 'Create what is missing, load the tables, and stream'
__tidemark_command check 'Test the source and the sinks, and change nothing'
__tidemark_command status 'Say where the pipeline stands'
__tidemark_command wait 'Return once a position is visible in the sinks'
__tidemark_command tail 'Print live changes, and leave nothing behind'
__tidemark_command drop 'Remove the slot, publication and state'
__tidemark_command feldera-sql 'Print CREATE TABLE statements for Feldera'
__tidemark_command backfill 'Have the running pipeline read a table again'
__tidemark_command reindex 'Replace a search index with no downtime'
__tidemark_command cutover 'Prepare a PostgreSQL sink for the application to move to'
__tidemark_command verify 'Compare sinks with the source'
__tidemark_command pause 'Close a sink, and keep its changes for it'
__tidemark_command resume 'Have a paused or parked sink go on'
__tidemark_command skip 'Move the row that has parked a sink to its dead letters'
__tidemark_command redrive 'Send dead letters again'
__tidemark_command replay 'Send a log again what the journal has kept'
__tidemark_command reload 'Have the running pipeline take its changed config'
__tidemark_command forget 'Give up the changes kept for a log that has left the config'
__tidemark_command acknowledge 'Clear the report of missed outbox events'
__tidemark_command import 'Print the config that matches a Debezium connector'

set -l most 'run check status wait tail drop feldera-sql backfill reindex cutover verify'
set most "$most pause resume skip redrive replay reload forget acknowledge"
__tidemark_flag $most -s c -l config -rF -d 'Config file'
__tidemark_flag "$most init" -l source -x -d 'PostgreSQL URI or keyword string'
__tidemark_flag "$most init" -l table -x -d 'A table or a glob'
__tidemark_flag "$most init import" -l sink -x -d 'A destination'
__tidemark_flag "$most init" -l name -x -d 'Names the slot, publication and state'
__tidemark_flag $most -l state-dir -xa '(__fish_complete_directories)' -d 'Where state is kept'
__tidemark_flag $most -l log-format -xa 'text json' -d 'Form of the log'
__tidemark_flag $most -l log-level -xa 'debug info warning error' -d 'Least level to log'

__tidemark_flag init -s o -l output -rF -d 'Write to this new file'
__tidemark_flag run -l format -xa 'json debezium row keys' -d 'Form of the events'
__tidemark_flag run -l until -xa now -d 'Stop once this position is confirmed'
__tidemark_flag run -l listen -x -d 'Serve the status page, metrics and API'
__tidemark_flag 'status verify' -l json -d 'Print JSON'
__tidemark_flag wait -l lsn -xa now -d 'The position to wait for'
__tidemark_flag wait -l gtid -x -d 'The MySQL transaction to wait for'
__tidemark_flag wait -l for -x -d 'A table that the sinks must not leave out'
__tidemark_flag wait -l timeout -x -d 'Exit with 75 after this long'
__tidemark_flag tail -l show-hidden -d 'Also print the columns that sinks hide'
__tidemark_flag drop -l dry-run -d 'Only say what would be removed'
__tidemark_flag drop -l force -d 'Even if the state is for another server or slot'
__tidemark_flag backfill -l where -x -d 'Only rows that meet this condition'
__tidemark_flag 'backfill reindex' -l rate -x -d 'At most this many rows a second'
__tidemark_flag 'backfill reindex' -l no-wait -d 'Return once it is queued'
__tidemark_flag 'backfill reindex' -l cancel -d 'End it'
__tidemark_flag 'init run check cutover' -l create-tables -d 'Give each PostgreSQL sink the whole schema'
__tidemark_flag cutover -l timeout -x -d 'For the sink to catch up'
__tidemark_flag verify -l repair -d 'Send the rows at fault again'
__tidemark_flag replay -l since -x -d 'What was captured within this time'
__tidemark_flag replay -l from -x -d 'What was committed from here on'
__tidemark_flag import -F
__tidemark_flag import -l offsets -rF -d 'Where MySQL goes on from'

functions -e __tidemark_command __tidemark_flag
