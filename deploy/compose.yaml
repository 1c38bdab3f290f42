# docker compose --file deploy/compose.yaml up --detach
# The first start writes a sign-in link to the log: docker compose --file deploy/compose.yaml logs
name: tidemark

services:
  tidemark:
    build: ..
    image: tidemark:0.1.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:4000:4000
    environment:
      # Passed on only where they are set.
      TIDEMARK_TOKEN:
      TIDEMARK_ALLOW_HOST:
    extra_hosts:
      # The name under which a connection string reaches a database on the host.
      - host.docker.internal:host-gateway
    volumes:
      - data:/var/lib/tidemark
    stop_grace_period: 30s
    healthcheck:
      test:
        - CMD
        - node
        - --eval
        - fetch("http://127.0.0.1:4000/api/health").then(({ ok }) => process.exit(Number(!ok)))
      interval: 30s
      start_period: 30s

volumes:
  data:
