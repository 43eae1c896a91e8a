# One machine, on SQLite. Settings go in deploy/.env.
services:
  sayso:
    build: ..
    env_file: .env
    environment:
      SAYSO_CONSOLE: ${SAYSO_CONSOLE:-0.0.0.0:8765}
    # The web console, for this machine only. docs/console.md says how to reach it from others.
    ports: ["${CONSOLE_PORT:-127.0.0.1:8765}:8765"]
    init: true
    restart: unless-stopped
    stop_grace_period: 15s
    volumes: [home:/data]

volumes:
  home:
