#!/usr/bin/env bash
# Runs clang-tidy on the source files of one directory, unless they have passed before with the same
# headers and rules.
#
# Nearly all of its time goes into library headers, so the files are checked as one. Only if that
# fails are they checked one by one, which gives their own line numbers.
set -euo pipefail
files=("$1"/*.cpp)
passed=${XDG_CACHE_HOME:-$HOME/.cache}/tidemark/tidy
flags=(-std=c++20 -Isrc -Itests -isystem /usr/include/postgresql -isystem /usr/include/lua5.4
  -isystem /usr/include/libmongoc-1.0 -isystem /usr/include/libbson-1.0
  -DTIDEMARK_VERSION='"0"' -DFMT_SHARED -DSPDLOG_COMPILED_LIB -DSPDLOG_FMT_EXTERNAL
  -DTOML_HEADER_ONLY=0)
rules=.clang-tidy
[[ $1 != tests* ]] || rules=tests/.clang-tidy

joined=build/tidy/${1//\//_}.cpp
mkdir -p build/tidy "$passed"
{
  grep -h '^#include' "${files[@]}" | sort -u
  grep -hv '^#include' "${files[@]}"
} >"$joined"

key=$(
  {
    clang-tidy-22 --version
    g++ "${flags[@]}" -M "$joined" | tr -d '\134' | cut -d: -f2- | xargs cat "$0" .clang-tidy "$rules"
  } | sha256sum | cut -d' ' -f1
)
[[ -f $passed/$key ]] && exit 0

if ! together=$(clang-tidy-22 --quiet --config-file="$rules" "$joined" -- "${flags[@]}" 2>&1); then
  clang-tidy-22 --quiet "${files[@]}" -- "${flags[@]}" >&2
  echo "The files of $1 pass alone, and clash when joined:"$'\n'"$together" >&2
  exit 1
fi
touch "$passed/$key"
