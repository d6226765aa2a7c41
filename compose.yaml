# A team install behind HTTPS. Put DOMAIN and POSTGRES_PASSWORD in a file called .env; see docs/deployment.md.
name: audinote

x-audinote: &audinote
  build:
    context: .
    args:
      # Put EXTRAS=[audio] in .env to transcribe recordings.
      EXTRAS: ${EXTRAS:-}
  restart: unless-stopped
  environment:
    AUDINOTE_URL: https://${DOMAIN:?Set DOMAIN in .env}
    AUDINOTE_TRUSTED_PROXIES: 172.29.80.0/24
    DATABASE_URL: postgres://audinote:${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}@postgres/audinote
    REDIS_URL: redis://redis:6379/0
  env_file: .env
  volumes:
    - data:/data
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started

services:
  web:
    <<: *audinote
    command: [serve, --host, 0.0.0.0, --workers, "2"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://localhost:8000/healthz')"]
      start_period: 60s

  worker:
    <<: *audinote
    command: [worker]

  proxy:
    image: caddy:2
    restart: unless-stopped
    environment:
      DOMAIN: ${DOMAIN}
      UPSTREAM: web:8000
    ports:
      - 80:80
      - 443:443
    volumes:
      - certificates:/data
      - ./docs/examples/Caddyfile:/etc/caddy/Caddyfile:ro

  postgres:
    # A newer major version can't open an existing `database` volume without a dump and restore.
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: audinote
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host, localhost, --username, audinote]
      interval: 5s
    volumes:
      - database:/var/lib/postgresql/data

  # It holds nothing that can't be lost.
  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, ""]

networks:
  default:
    ipam:
      config:
        - subnet: 172.29.80.0/24

volumes:
  certificates:
  data:
  database:
