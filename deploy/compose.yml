# Nightcrew on one host. Copy env.example to .env, fill it in, and run `docker compose up -d --wait`.
name: nightcrew

x-nightcrew: &nightcrew
  env_file: .env
  environment:
    DATABASE_URL: postgresql://nightcrew:${POSTGRES_PASSWORD:?set it in .env}@postgres/nightcrew
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis
    # In .env, these two say where the host publishes the port.
    NIGHTCREW_HOST: 0.0.0.0
    PORT: "8000"
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

x-service: &service
  restart: unless-stopped
  logging: {driver: local}  # Docker's default driver never rotates its files

services:
  web:
    <<: [*nightcrew, *service]
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [nightcrew, web]
    ports: ["${NIGHTCREW_HOST:-127.0.0.1}:${PORT:-8000}:8000"]
    healthcheck:
      test: [CMD, python, /opt/nightcrew/health.py, web]
      interval: 10s
      timeout: 10s
      start_period: 1m

  worker:
    <<: [*nightcrew, *service]
    image: ${COMPOSE_PROJECT_NAME}-web  # built once, above
    pull_policy: never
    command: [nightcrew, worker]
    # Sandboxes are siblings of this container. Whoever holds the socket is root on the host.
    volumes: ["/var/run/docker.sock:/var/run/docker.sock", "home:/var/lib/nightcrew"]
    group_add: ["${DOCKER_GID:?set it in .env}"]
    healthcheck:
      test: [CMD, python, /opt/nightcrew/health.py, worker]
      interval: 30s
      timeout: 30s
      start_period: 1m

  postgres:
    <<: *service
    image: postgres:17
    environment:
      POSTGRES_USER: nightcrew
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's first start runs a passing server on the socket alone.
      test: [CMD, pg_isready, --host=postgres, --username=nightcrew]
      interval: 5s
      start_period: 1m

  redis:
    <<: *service
    image: redis:7-alpine
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli -h redis ping | grep -q PONG"]
      interval: 5s
      start_period: 1m

volumes:
  home:
  postgres:
  redis:
