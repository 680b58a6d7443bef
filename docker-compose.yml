# rackd, Postgres and the stand-in cloud, for trying rackd out. See docs/operations.md.
name: rackd

services:
  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: rackd
      POSTGRES_PASSWORD: rackd # reachable only from the other services
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=rackd]
      interval: 1s
      retries: 60

  # The sandbox listens only on loopback, so rackd joins its network namespace, and rackd's port is published here.
  sandbox:
    build: .
    command: [sandbox, --listen, "127.0.0.1:4566"]
    ports:
      - "127.0.0.1:8080:8080"

  rackd:
    build: .
    network_mode: service:sandbox
    depends_on:
      postgres:
        condition: service_healthy
      sandbox:
        condition: service_started
    stop_grace_period: 30s
    environment:
      DATABASE_URL: postgres://rackd:rackd@postgres/rackd?sslmode=disable
      RACKD_BOOTSTRAP_TOKEN: ${RACKD_BOOTSTRAP_TOKEN:?set it to an admin token of 16 characters or more}
      AWS_ENDPOINT_URL: http://127.0.0.1:4566
      AWS_ACCESS_KEY_ID: sandbox
      AWS_SECRET_ACCESS_KEY: sandbox
      AWS_EC2_METADATA_DISABLED: "true"

volumes:
  postgres:
