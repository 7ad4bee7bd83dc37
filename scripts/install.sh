# shellcheck shell=bash disable=SC2034
# What ./dev needs, and how it gets it. Each function does nothing when all is there.

BUILD_PACKAGES=(g++ cmake ninja-build ccache libpq-dev libcurl4-openssl-dev libfmt-dev libspdlog-dev
  libcli11-dev libtomlplusplus-dev nlohmann-json3-dev librdkafka-dev libhiredis-dev libssl-dev
  libmicrohttpd-dev libsystemd-dev libpcre2-dev libxxhash-dev pkgconf libgtest-dev libgmock-dev
  librapidcheck-dev libmariadb-dev libzstd-dev zlib1g-dev liblua5.4-dev libgmp-dev librabbitmq-dev
  libmongoc-dev)
SERVER_PACKAGES=(postgresql redis-server pgbouncer prometheus openssl curl mariadb-server-core
  mariadb-client-core jq kcat locales)
BROWSER_PACKAGES=(chromium chromium-driver)
DEB_PACKAGES=(dpkg-dev file)
INSTALL_TEST_PACKAGES=("${DEB_PACKAGES[@]}" fakeroot git man-db systemd)
FUZZ_PACKAGES=(clang-19 libclang-rt-19-dev llvm-19)
LINT_PACKAGES=(clang-format-19 clang-tidy-22 shellcheck)

VENV=build/venv
# Outside the checkout, which the unprivileged user that runs servers for root may be unable to enter.
export TIDEMARK_TOOLS=${TIDEMARK_TOOLS:-/var/tmp/tidemark-tools-$UID}

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "Not a Debian system; assuming that the equivalents of these are installed: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    echo "Packages are missing and there is no sudo. As root: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

need_python() {
  cmp -s tests/requirements.txt "$VENV/requirements.txt" && return
  need_packages python3-venv
  /usr/bin/python3 -m venv --clear "$VENV"
  "$VENV/bin/pip" install --quiet --requirement tests/requirements.txt
  cp tests/requirements.txt "$VENV/requirements.txt"
}

need_tools_directory() {
  (umask 022 && mkdir -p "$TIDEMARK_TOOLS")
  [[ -O $TIDEMARK_TOOLS ]] && return
  echo "$TIDEMARK_TOOLS belongs to another user. Set TIDEMARK_TOOLS to a directory of yours." >&2
  exit 1
}

# Without Maven or micromamba, the tests that need what they install skip themselves and say why.
need_java_servers() {
  command -v mvn >/dev/null || return 0
  need_tools_directory
  local prefix=$TIDEMARK_TOOLS/java
  cmp -s tests/java/pom.xml "$prefix/pom.xml" && return
  echo "Installing Kafka, Debezium, Apicurio Registry and Elasticsearch in $prefix" >&2
  rm -rf "$prefix"
  (umask 022 && mvn --batch-mode --quiet --file tests/java/pom.xml -Dprefix="$prefix" package)
  cp tests/java/pom.xml "$prefix/pom.xml"
}

# A download of 780 MB, which is why the other tests do without it.
need_debezium_server() {
  need_java_servers
  (umask 022 && mvn --batch-mode --quiet --file tests/java/pom.xml \
    -Dprefix="$TIDEMARK_TOOLS/java" dependency:unpack@debezium-server)
}

need_conda_prefix() {
  local prefix=$TIDEMARK_TOOLS/$1
  shift
  grep -sqxF "$*" "$prefix/.complete" && return
  echo "Installing $* in $prefix" >&2
  rm -rf "$prefix"
  (umask 022 && micromamba create --quiet --yes --always-copy --prefix "$prefix" \
    --channel conda-forge "$@")
  echo "$*" >"$prefix/.complete"
}

need_conda_servers() {
  command -v micromamba >/dev/null || return 0
  need_tools_directory
  need_conda_prefix valkey valkey-server=9.1.0
  need_conda_prefix mysql-8.4 mysql-server=8.4.2 mysql-client=8.4.2
  need_conda_prefix mongodb mongodb=8.0.23
  need_conda_prefix rabbitmq rabbitmq-server=4.2.5
  need_conda_prefix opensearch opensearch=3.5.0
  (umask 022 && mkdir -p "$TIDEMARK_TOOLS/opensearch/libexec/opensearch/plugins")
}

need_other_source_versions() {
  command -v micromamba >/dev/null || return 0
  need_tools_directory
  need_conda_prefix postgresql-14 postgresql=14
  need_conda_prefix postgresql-16 postgresql=16
  need_conda_prefix postgresql-17 postgresql=17 pgvector postgis
  need_conda_prefix postgresql-18 postgresql=18
  need_conda_prefix mysql-8.0 mysql-server=8.0.33 mysql-client=8.0.33
  need_conda_prefix mysql-9 mysql-server=9.6.0 mysql-client=9.6.0
}
