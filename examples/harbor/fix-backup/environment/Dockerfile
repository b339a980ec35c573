FROM localhost/forkenv/debian
RUN echo 'ada:x:1500:1500::/home/ada:/bin/sh' >> /etc/passwd
WORKDIR /home/ada
COPY backup.sh .
RUN chown -R 1500:1500 .
