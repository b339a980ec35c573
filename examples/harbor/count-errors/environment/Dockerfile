FROM localhost/forkenv/debian
WORKDIR /app
COPY access.log .
