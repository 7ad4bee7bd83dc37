# shellcheck shell=bash

_tidemark() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices=
  local common='-h --help -c --config --source --table --sink --name --state-dir'
  common+=' --log-format --log-level'
  COMPREPLY=()

  # Bash splits --flag=value into three words.
  if [[ $word == = ]]; then
    word=
  elif [[ $previous == = ]]; then
    previous=${COMP_WORDS[COMP_CWORD - 2]}
  fi

  case $previous in
    -c | --config | -o | --output) _tidemark_paths -f "$word" ;;
    --state-dir) _tidemark_paths -d "$word" ;;
    --log-format) choices='text json' ;;
    --log-level) choices='debug info warning error' ;;
    --format) choices='json debezium row keys' ;;
    --until | --lsn) choices=now ;;
    --source | --table | --sink | --name | --listen | --timeout | --where | --rate | --gtid) ;;
    --since | --from | --for) ;;
    *)
      case $COMP_CWORD:${COMP_WORDS[1]} in
        1:*)
          choices='run check status wait tail drop feldera-sql backfill reindex cutover verify import'
          choices+=' init pause resume skip redrive replay reload forget acknowledge -h --help --version'
          ;;
        *:init) choices='-h --help --source --table --sink --name --create-tables -o --output' ;;
        *:run) choices="$common --format --until --listen --create-tables" ;;
        *:check) choices="$common --create-tables" ;;
        *:cutover) choices="$common --timeout --create-tables" ;;
        *:reindex) choices="$common --rate --no-wait --cancel" ;;
        *:feldera-sql) choices=$common ;;
        *:pause | *:resume | *:skip | *:redrive | *:reload | *:forget | *:acknowledge) choices=$common ;;
        *:replay) choices="$common --since --from" ;;
        *:tail) choices="$common --show-hidden" ;;
        *:status) choices="$common --json" ;;
        *:wait) choices="$common --lsn --gtid --for --timeout" ;;
        *:drop) choices="$common --dry-run --force" ;;
        *:backfill) choices="$common --where --rate --no-wait --cancel" ;;
        *:verify) choices="$common --repair --json" ;;
        *:import)
          if [[ $word == -* ]]; then choices='-h --help --sink --offsets'; else _tidemark_paths -f "$word"; fi
          ;;
      esac
      ;;
  esac
  [[ -z $choices ]] || mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

_tidemark_paths() {
  compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "$1" -- "$2")
}

complete -F _tidemark tidemark
