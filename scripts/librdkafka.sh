# shellcheck shell=bash
# A librdkafka that can log in with SCRAM and OIDC, for systems whose own is too old. It is built
# once, from Debian 13's source package, as a static library. Needs install.sh.

LIBRDKAFKA_WANTED=2.6.1
# Debian's one patch is to a makefile that is not used here, so the upstream archive is enough.
LIBRDKAFKA_VERSION=2.8.0
LIBRDKAFKA_SHA256=5bd1c46f63265f31c6bfcedcde78703f77d28238eadf23821c2b43fc30be3e25
LIBRDKAFKA_PREFIX=$TIDEMARK_TOOLS/librdkafka-$LIBRDKAFKA_VERSION
# Every codec and SASL mechanism of the system's library must go on working.
LIBRDKAFKA_PACKAGES=(zlib1g-dev libzstd-dev liblz4-dev libsasl2-dev)

system_librdkafka_will_do() { pkgconf --atleast-version="$LIBRDKAFKA_WANTED" rdkafka; }

# Prints the value for CMake's TIDEMARK_LIBRDKAFKA, which is empty for the system's library.
chosen_librdkafka() {
  if [[ -O $LIBRDKAFKA_PREFIX/.complete ]] && ! system_librdkafka_will_do; then
    echo "$LIBRDKAFKA_PREFIX"
  fi
}

debian_mirror() {
  # shellcheck disable=SC2016  # The variable is apt's.
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

build_librdkafka() (
  local mirror=$1 work
  umask 022
  work=$(mktemp -d "$LIBRDKAFKA_PREFIX.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  chmod 755 "$work"
  # Apt's own downloader uses its proxies and logins, and checks the sum.
  install -d "$work/download"
  ((EUID != 0)) || chown _apt "$work/download"
  /usr/lib/apt/apt-helper -qq download-file \
    "${mirror}pool/main/libr/librdkafka/librdkafka_$LIBRDKAFKA_VERSION.orig.tar.gz" \
    "$work/download/source.tar.gz" "SHA256:$LIBRDKAFKA_SHA256"
  tar --extract --no-same-owner --strip-components=1 -C "$work" -f "$work/download/source.tar.gz"

  cmake -S "$work" -B "$work/build" -G Ninja --log-level=ERROR \
    -DCMAKE_C_FLAGS="-O2 -w -fstack-protector-strong -D_FORTIFY_SOURCE=2 -ffile-prefix-map=$work=." \
    -DRDKAFKA_BUILD_STATIC=ON -DRDKAFKA_BUILD_EXAMPLES=OFF -DRDKAFKA_BUILD_TESTS=OFF \
    -DWITH_SSL=ON -DWITH_CURL=ON -DWITH_SASL=ON -DWITH_ZLIB=ON -DWITH_ZSTD=ON >/dev/null
  ninja -C "$work/build" -j "$(nproc)" --quiet rdkafka

  install -D -m 644 -t "$work/prefix" "$work/build/src/librdkafka.a" "$work/src/rdkafka.h" \
    "$work/LICENSES.txt"
  touch "$work/prefix/.complete"
  rm -rf "$LIBRDKAFKA_PREFIX"
  mv "$work/prefix" "$LIBRDKAFKA_PREFIX"
)

need_librdkafka() {
  system_librdkafka_will_do && return
  need_packages "${LIBRDKAFKA_PACKAGES[@]}"
  need_tools_directory
  [[ -f $LIBRDKAFKA_PREFIX/.complete ]] && return
  local mirror=
  if command -v apt-get >/dev/null; then
    [[ $(debian_mirror) ]] || as_root apt-get update -qq
    mirror=$(debian_mirror)
  fi
  if [[ -z $mirror ]]; then
    echo "Apt has no Debian mirror to get librdkafka $LIBRDKAFKA_VERSION from. The system's is" \
      "older than $LIBRDKAFKA_WANTED, so this build cannot log in to Kafka 4 with SCRAM." >&2
    return
  fi
  echo "Building librdkafka $LIBRDKAFKA_VERSION in $LIBRDKAFKA_PREFIX" >&2
  build_librdkafka "$mirror"
}
