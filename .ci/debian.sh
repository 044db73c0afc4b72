#!/usr/bin/env bash
# Installs, from Debian, each program that the tests need and the machine lacks.
set -euo pipefail

as_root=(env DEBIAN_FRONTEND=noninteractive)
[ "$(id -u)" -eq 0 ] || as_root=(sudo "${as_root[@]}")

if ! command -v chromium > /dev/null; then
  echo "== Chromium, from Debian"
  "${as_root[@]}" apt-get update -q
  "${as_root[@]}" apt-get install -qy chromium
fi

if ! command -v initdb > /dev/null && ! compgen -G "/usr/lib/postgresql/*/bin/initdb" > /dev/null; then
  echo "== PostgreSQL, from Debian"
  "${as_root[@]}" apt-get update -q
  # The tests start their own server. Without a main cluster, the package has none to start.
  "${as_root[@]}" apt-get install -qy --no-install-recommends postgresql-common
  "${as_root[@]}" mkdir -p /etc/postgresql-common/createcluster.d
  echo "create_main_cluster = false" |
    "${as_root[@]}" tee /etc/postgresql-common/createcluster.d/no-main-cluster.conf > /dev/null
  "${as_root[@]}" apt-get install -qy --no-install-recommends postgresql
fi

if ! command -v pgbouncer > /dev/null && [ ! -x /usr/sbin/pgbouncer ]; then
  echo "== PgBouncer, from Debian"
  "${as_root[@]}" apt-get update -q
  # The tests start their own, on loopback. The package's service is not used.
  "${as_root[@]}" apt-get install -qy --no-install-recommends pgbouncer
fi

if ! command -v mariadb > /dev/null || ! command -v mariadb_config > /dev/null ||
  ! command -v cc > /dev/null || ! command -v openssl > /dev/null ||
  ! command -v curl > /dev/null; then
  echo "== MariaDB's client and its library, a C compiler, OpenSSL and curl, from Debian"
  "${as_root[@]}" apt-get update -q
  "${as_root[@]}" apt-get install -qy --no-install-recommends \
    mariadb-client libmariadb-dev gcc libc6-dev openssl curl
fi

if ! java -version 2>&1 | grep -Eq 'version "(17|2[0-9])'; then
  echo "== Java, from Debian"
  "${as_root[@]}" apt-get update -q
  "${as_root[@]}" apt-get install -qy --no-install-recommends default-jre-headless
fi
