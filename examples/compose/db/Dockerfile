FROM localhost/forkenv/debian
RUN apt-get update && apt-get install -y --no-install-recommends postgresql-common \
    && echo 'create_main_cluster = false' >> /etc/postgresql-common/createcluster.conf \
    && apt-get install -y --no-install-recommends postgresql-15
ENV PATH=/usr/lib/postgresql/15/bin:$PATH PGDATA=/var/lib/postgresql/data
USER postgres
COPY tickets.sql /
RUN initdb --no-sync --encoding=UTF8 --auth=trust --wal-segsize=1 \
    && postgres --single -j -c exit_on_error=on postgres < /tickets.sql
CMD ["postgres", "-c", "shared_buffers=16MB"]
