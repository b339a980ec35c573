FROM localhost/forkenv/debian
WORKDIR /srv
RUN mkdir queue done && touch queue/1 queue/2 paused
COPY start.sh /
ENTRYPOINT ["sh", "/start.sh"]
