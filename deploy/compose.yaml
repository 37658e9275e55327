# Belay on PostgreSQL. See docs/install.md for the three values in deploy/.env.
name: belay

services:
  belay:
    build: ..
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8080"]
    env_file: .env # also the secrets that belay.yaml names
    environment:
      BELAY_DATABASE_URL: postgres://belay:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/belay
      BELAY_MASTER_KEY: ${BELAY_MASTER_KEY:?set it in deploy/.env}
      BELAY_ADMIN_TOKEN: ${BELAY_ADMIN_TOKEN:?set it in deploy/.env}
    # volumes: ["./config:/etc/belay:ro"] # a directory with belay.yaml
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s # for requests and attempts under way
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: belay
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=belay]
      interval: 2s
      retries: 30

volumes:
  postgres:
