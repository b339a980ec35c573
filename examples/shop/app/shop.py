"""A small shop on SQLite, with nothing but the standard library.

It knows nothing of forkenv. It listens on $PORT, keeps its data in $DATA, and draws its visitors'
ids from $SEED, which is all that it takes for its sessions to be resumed.
"""

import contextlib
import os
import random
import sqlite3
from html import escape
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template
from urllib.parse import parse_qsl

DATA = Path(os.environ["DATA"])
LAYOUT = Template(Path(__file__).with_name("layout.html").read_text("utf-8"))
CHECKOUT = """<form method="post" action="/order">
<label>Name <input name="name" required></label>
<label>Address <input name="address" required></label>
<label>Shipping <select name="shipping"><option>standard</option><option>express</option></select>
</label><button id="order">Place order</button></form>"""
dice = random.Random(os.environ.get("SEED"))


def connect():
    return contextlib.closing(sqlite3.connect(DATA / "shop.db"))


def price(cents):
    return f"€{cents / 100:.2f}"


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        self.route({"/": self.catalogue, "/cart": self.cart, "/thanks": self.thanks})

    def do_POST(self):
        self.form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.route({"/add": self.add, "/order": self.order})

    def route(self, pages):
        if self.path not in pages:
            return self.send_error(404)
        cookie = SimpleCookie(self.headers["Cookie"]).get("visitor")
        self.visitor = cookie.value if cookie else f"{dice.getrandbits(64):016x}"
        with connect() as self.db, self.db:
            status, body, headers = pages[self.path]()
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Set-Cookie", f"visitor={self.visitor}; HttpOnly")
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(body.encode())

    def lines(self):
        query = """SELECT id, name, quantity, quantity * cents FROM cart
            JOIN products ON id = product WHERE visitor = ? ORDER BY id"""
        return self.db.execute(query, [self.visitor]).fetchall()

    def count(self):
        return sum(quantity for _, _, quantity, _ in self.lines())

    def page(self, title, content):
        return 200, LAYOUT.substitute(title=title, content=content, count=self.count()), {}

    def catalogue(self):
        cards = (
            f"""<li id="product-{id}"><h2>{escape(name)}</h2><p>{escape(about)}</p>
            <p class="price">{price(cents)}</p>
            <button data-product="{id}" aria-label="Add {escape(name)}">Add to cart</button></li>"""
            for id, name, about, cents, _ in self.db.execute("SELECT * FROM products")
        )
        return self.page("Tea things", f"<ul>{''.join(cards)}</ul>")

    def add(self):
        self.db.execute(
            """INSERT INTO cart SELECT ?, id, 1 FROM products WHERE id = ?
            ON CONFLICT DO UPDATE SET quantity = quantity + 1""",
            [self.visitor, self.form.get("product")],
        )
        return 200, str(self.count()), {}

    def cart(self):
        rows = "".join(
            f"<tr><td>{escape(name)}</td><td>{quantity}</td><td>{price(cents)}</td></tr>"
            for _, name, quantity, cents in self.lines()
        )
        return self.page(
            "Your cart", f"<table>{rows}</table>{CHECKOUT}" if rows else "It is empty."
        )

    def order(self):
        if not (lines := self.lines()):
            return 303, "", {"Location": "/cart"}
        items = ", ".join(f"{quantity} x {name}" for _, name, quantity, _ in lines)
        customer = [self.form.get(field) for field in ("name", "address", "shipping")]
        total = sum(cents for *_, cents in lines)
        self.db.execute(
            "INSERT INTO orders VALUES (NULL, ?, ?, ?, ?, ?)", [*customer, items, total]
        )
        for id, _, quantity, _ in lines:
            self.db.execute("UPDATE products SET stock = stock - ? WHERE id = ?", [quantity, id])
        self.db.execute("DELETE FROM cart WHERE visitor = ?", [self.visitor])
        return 303, "", {"Location": "/thanks"}

    def thanks(self):
        return self.page("Thank you", "Your order is on its way.")


if __name__ == "__main__":
    with connect() as database:
        database.executescript((DATA / "catalogue.sql").read_text("utf-8"))
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Shop).serve_forever()
