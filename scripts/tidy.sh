#!/usr/bin/env bash
# Runs clang-tidy on one file, unless it has passed before with the same headers and rules.
set -euo pipefail
file=$1
passed=${XDG_CACHE_HOME:-$HOME/.cache}/tidemark/tidy

key=$(
  {
    clang-tidy-19 --version
    g++ -std=c++20 -Isrc -Itests -I/usr/include/postgresql -M "$file" |
      tr -d '\134' | cut -d: -f2- | xargs cat .clang-tidy tests/.clang-tidy CMakeLists.txt
  } | sha256sum | cut -d' ' -f1
)
[[ -f $passed/$key ]] && exit 0

if ! report=$(clang-tidy-19 --quiet -p build/release "$file" 2>&1); then
  echo "$report" >&2
  exit 1
fi
mkdir -p "$passed"
touch "$passed/$key"
