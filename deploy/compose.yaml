# A server, its PostgreSQL and an executor. See docs/deploying.md.
name: workbench

x-workbench: &workbench
  build: ..
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: workbench
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one, and put it in deploy/.env}
    healthcheck:
      # Over TCP, as the server that runs during first set-up listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=workbench]
      interval: 2s
      retries: 30
    networks: [database]
    volumes: ["postgres:/var/lib/postgresql/data"]

  server:
    <<: *workbench
    restart: unless-stopped
    command: [workbench, serve, "${MODEL:-main}", --host=0.0.0.0, --json-logs]
    environment:
      WORKBENCH_DATABASE: postgresql://workbench@postgres/workbench
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
      WORKBENCH_PUBLIC_URL: ${WORKBENCH_PUBLIC_URL:-http://127.0.0.1:${PORT:-8765}}
      # A command that ran here could read the server's keys.
      WORKBENCH_LOCAL_EXECUTOR: "0"
      # With no value, each is passed on only if it is set.
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
      OTEL_EXPORTER_OTLP_ENDPOINT:
    ports: ["127.0.0.1:${PORT:-8765}:8765"]
    # Longer than the 30 s that fires in flight get.
    stop_grace_period: 75s
    networks: [database, gateway]
    volumes: ["home:/data", "keys:/keys"]
    depends_on:
      postgres: { condition: service_healthy }

  # Runs once, so that the executor gets its credential without seeing the server's files.
  enrol:
    <<: *workbench
    command:
      - sh
      - -c
      - test -s /executor/credential || workbench client add worker --role=executor --file=/executor/credential
    healthcheck: { disable: true }
    network_mode: none
    volumes: ["home:/data", "executor:/executor"]

  executor:
    <<: *workbench
    restart: unless-stopped
    command:
      - sh
      - -c
      - WORKBENCH_CREDENTIAL="$$(cat /executor/credential)" exec workbench executor --gateway=http://server:8765
    environment:
      # The network between the two is private to this machine.
      WORKBENCH_ALLOW_HTTP: "1"
    healthcheck: { disable: true }
    stop_grace_period: 75s
    networks: [gateway]
    volumes: ["executor:/executor:ro", "work:/home/workbench"]
    depends_on:
      enrol: { condition: service_completed_successfully }
      server: { condition: service_healthy }

networks:
  database: { internal: true }
  gateway:

volumes:
  postgres:
  home:
  keys:
  executor:
  work:
