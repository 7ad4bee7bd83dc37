# NOT RUN: no test builds or starts this image. The package that it installs is tested.
#   docker build --file packaging/Dockerfile --tag tidemark:0.2.0 .

FROM debian:12 AS build
WORKDIR /src
COPY . .
RUN ./dev package

FROM debian:12-slim
# A fixed number, so that volumes keep their owner and Kubernetes can tell that it is not root.
RUN groupadd --gid 10001 tidemark \
 && useradd --uid 10001 --gid 10001 --home-dir /var/lib/tidemark --shell /usr/sbin/nologin tidemark \
 && install -d -o tidemark -g tidemark -m 0750 /var/lib/tidemark
RUN --mount=from=build,source=/src/build/package,target=/package \
    apt-get update \
 && apt-get install -y --no-install-recommends \
      ca-certificates systemd-standalone-sysusers /package/tidemark_*.deb \
 && rm -rf /var/lib/apt/lists/*
USER 10001:10001
ENV STATE_DIRECTORY=/var/lib/tidemark
WORKDIR /var/lib/tidemark
VOLUME /var/lib/tidemark
ENTRYPOINT ["tidemark"]
CMD ["run", "--config", "/etc/tidemark/tidemark.toml"]
