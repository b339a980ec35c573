import os
import sqlite3
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

with sqlite3.connect(f"{os.environ['DATA']}/shop.db") as database:
    database.execute("CREATE TABLE orders (cents)")
    database.executemany("INSERT INTO orders VALUES (?)", zip(range(1001)))
ThreadingHTTPServer(
    ("127.0.0.1", int(os.environ["PORT"])), SimpleHTTPRequestHandler
).serve_forever()
