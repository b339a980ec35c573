"""A help desk. It keeps one connection to its database, which every fork goes on using."""

import os

import psycopg2
from flask import Flask, redirect, render_template_string, request

PAGE = """<!doctype html>
<title>Help desk</title>
<style>body { font-family: sans-serif } td { padding: 4px 16px 4px 0 }</style>
<h1>Help desk</h1>
<form method="post"><input name="title" aria-label="What is wrong?" required>
<button>Report</button></form>
<table>{% for id, title, is_open in tickets %}
  <tr><td>{{ title }}<td>{% if is_open %}
    <form method="post" action="/{{ id }}/close"><button>Close</button></form>
  {% else %}closed{% endif %}
{% endfor %}</table>
"""
app = Flask(__name__)
database = psycopg2.connect(os.environ["DATABASE_URL"])


def query(text, *values):
    with database, database.cursor() as cursor:
        cursor.execute(text, values)
        return cursor.description and cursor.fetchall()


@app.get("/")
def tickets():
    return render_template_string(PAGE, tickets=query("SELECT * FROM tickets ORDER BY id"))


@app.post("/")
def report():
    query("INSERT INTO tickets (title) VALUES (%s)", request.form["title"])
    return redirect("/", 303)


@app.post("/<int:ticket>/close")
def close(ticket):
    query("UPDATE tickets SET is_open = false WHERE id = %s", ticket)
    return redirect("/", 303)
