# One site: PostgreSQL, the Prefect server, its workers and the live page. See docs/deploying.md.
name: odpredict

# Only `prefect` builds this image. Compose's builder can refuse several services that build one tag.
x-cpu-image: &cpu-image
  image: odpredict:cpu
  pull_policy: never

x-service: &service
  restart: unless-stopped
  init: true
  logging: { driver: local }

x-site: &site
  user: ${SITE_USER:?Set SITE_USER in docker/.env}
  volumes:
    - ${SITE_FOLDER:?Set SITE_FOLDER in docker/.env}:/site
  environment:
    ODPREDICT_DATABASE_URL: postgresql://odpredict:${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in docker/.env}@postgres/odpredict
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?Set PREFECT_PASSWORD in docker/.env}
    ODPREDICT_WEBHOOK_URL: ${ODPREDICT_WEBHOOK_URL:-}
    ODPREDICT_HEARTBEAT_URL: ${ODPREDICT_HEARTBEAT_URL:-}
    ODPREDICT_DASHBOARD_TOKEN: ${ODPREDICT_DASHBOARD_TOKEN:-}
    ODPREDICT_OPEN_METEO_KEY: ${ODPREDICT_OPEN_METEO_KEY:-}

x-worker: &worker
  <<: [*service, *site]
  depends_on:
    setup: { condition: service_completed_successfully }
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/health')"]
    interval: 30s
    start_period: 60s

services:
  postgres:
    <<: *service
    image: postgres:17
    command: >-
      postgres -c shared_buffers=512MB -c max_wal_size=2GB -c wal_compression=lz4
      -c log_min_error_statement=panic -c log_error_verbosity=terse
    shm_size: 1gb
    environment:
      POSTGRES_USER: odpredict
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in docker/.env}
    configs:
      - { source: prefect-database, target: /docker-entrypoint-initdb.d/prefect.sql }
    volumes:
      - database:/var/lib/postgresql/data
    ports:
      - ${LISTEN_ON:-127.0.0.1}:5432:5432
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, odpredict]
      interval: 5s
      retries: 20

  prefect:
    <<: [*service, *cpu-image]
    pull_policy: build
    build: { context: .., dockerfile: docker/Dockerfile, target: cpu }
    # Prefect's own command, with a log that does not quote the webhook's URL.
    command: python -m odpredict.runtime.local.prefect_cli server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://odpredict:${POSTGRES_PASSWORD:?}@postgres/odpredict_prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?Set PREFECT_PASSWORD in docker/.env}
      PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?}
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED: events,orphans
      PREFECT_SERVER_UI_API_URL: /api
    depends_on:
      postgres: { condition: service_healthy }
    ports:
      - ${LISTEN_ON:-127.0.0.1}:4200:4200
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 10s
      start_period: 60s

  setup:
    <<: [*site, *cpu-image]
    command: [sh, -c, 'odpredict init --timezone "$$0" && odpredict deploy', "${SITE_TIMEZONE:?Set SITE_TIMEZONE in docker/.env}"]
    depends_on:
      prefect: { condition: service_healthy }

  worker-cpu:
    <<: [*worker, *cpu-image]
    # Without a GPU this worker retrains too. With one, set CPU_WORKER_POOLS=cpu.
    command: odpredict worker ${CPU_WORKER_POOLS:-cpu gpu} --with-healthcheck --wait=300

  page:
    <<: [*service, *site, *cpu-image]
    command: odpredict serve --host 0.0.0.0
    depends_on:
      setup: { condition: service_completed_successfully }
    ports:
      - ${LISTEN_ON:-127.0.0.1}:4201:4201
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4201/healthz')"]
      interval: 30s
      start_period: 30s

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    image: odpredict:cuda
    pull_policy: build
    build: { context: .., dockerfile: docker/Dockerfile, target: cuda }
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }

configs:
  prefect-database:
    content: |
      create database odpredict_prefect;
      revoke all on database odpredict_prefect from public;

volumes:
  database:
