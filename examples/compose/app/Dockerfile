FROM localhost/forkenv/debian
RUN apt-get update && apt-get install -y --no-install-recommends python3-flask python3-psycopg2
WORKDIR /srv
COPY app.py .
USER nobody
CMD ["flask", "run", "--port", "8000"]
