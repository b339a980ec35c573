# Both build on forkenv's own Debian, so that this needs no registry.
services:
  web:
    build: app
    environment:
      DATABASE_URL: postgresql://postgres@db/postgres
    ports: ["8080:8000"]
    healthcheck:
      test: [CMD, python3, -c, "import socket; socket.create_connection(('web', 8000))"]
      interval: 1s
      retries: 60
    depends_on:
      db:
        condition: service_healthy

  db:
    build: db
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host db
      interval: 1s
      retries: 60

volumes:
  data:
