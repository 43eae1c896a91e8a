# Two `sayso run`, one of them standing by, and workers, on PostgreSQL.
# Settings go in deploy/.env, with a POSTGRES_PASSWORD of letters and digits.
x-sayso: &sayso
  build: ..
  env_file: .env
  environment:
    SAYSO_DATABASE_URL: postgresql://sayso:${POSTGRES_PASSWORD:?Set it in deploy/.env}@postgres/sayso
    # The web console stays off until deploy/.env sets it up for a proxy. See docs/console.md.
    SAYSO_CONSOLE: ${SAYSO_CONSOLE:-off}
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  volumes: [home:/data]
  depends_on:
    postgres: { condition: service_healthy }

services:
  sayso:
    <<: *sayso
    deploy: { replicas: 2 }
  worker:
    <<: *sayso
    command: [worker, --listen, "0.0.0.0:8080"]
    deploy: { replicas: 2 }
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: sayso
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, sayso]
      interval: 2s
      retries: 30
    restart: unless-stopped
    volumes: [postgres:/var/lib/postgresql/data]

volumes:
  home:
  postgres:
