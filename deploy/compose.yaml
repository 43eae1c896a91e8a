# One machine, on SQLite. Settings go in deploy/.env.
services:
  sayso:
    build: ..
    env_file: .env
    init: true
    restart: unless-stopped
    stop_grace_period: 15s
    volumes: [home:/data]

volumes:
  home:
