"""opfdo's loop on the distribution's SQLite. It is trained on a library's books, and timed on a shop's orders."""
import random
import re
from pathlib import Path
from typing import Iterator

from harness import HERE, output, show, tool


def library(pick: random.Random) -> Iterator[str]:
    yield "CREATE TABLE book(id INTEGER PRIMARY KEY, title TEXT, author INT, year INT);"
    yield "CREATE TABLE author(id INTEGER PRIMARY KEY, name TEXT); CREATE INDEX wrote ON book(author, year);"
    for i in range(6000):
        author, year = pick.randrange(900), pick.randrange(1900, 2000)
        yield f"INSERT INTO book VALUES({i}, 'title {pick.random()}', {author}, {year});"
        yield f"INSERT OR REPLACE INTO author VALUES({author}, upper('name ' || {i}));"
        yield (f"SELECT name, count(*), max(year) FROM author JOIN book ON author = author.id "
               f"WHERE author.id BETWEEN {author} AND {author + 2} GROUP BY name ORDER BY 2 DESC, 1;")
        yield f"UPDATE book SET year = year + 1 WHERE author = {author} AND title LIKE '%7';"
        yield f"DELETE FROM book WHERE id IN (SELECT id FROM book WHERE author = {author} AND year < 1903);"


def shop(pick: random.Random) -> Iterator[str]:
    yield "CREATE TABLE item(id INTEGER PRIMARY KEY, label TEXT UNIQUE, price REAL, stock INT);"
    yield "CREATE TABLE sale(customer INT, item INT, amount INT); CREATE INDEX bought ON sale(customer);"
    for i in range(2000):
        yield f"INSERT INTO item VALUES({i}, 'item-{i}', {pick.random() * 90:.2f}, 500);"
    for _ in range(20000):
        customer, item = pick.randrange(5000), pick.randrange(2000)
        yield (f"BEGIN; INSERT INTO sale VALUES({customer}, {item}, {pick.randrange(1, 9)}); "
               f"UPDATE item SET stock = stock - 1 WHERE label = 'item-{item}'; COMMIT;")
        yield (f"SELECT label, sum(amount * price) AS due FROM sale, item WHERE item = id AND customer = {customer} "
               f"GROUP BY label HAVING due > 20 ORDER BY due LIMIT 3;")
        yield f"DELETE FROM sale WHERE customer = {pick.randrange(50000)};"


def run(work: Path) -> None:
    for name, lines in (("train", library), ("measure", shop)):
        (work / f"{name}.sql").write_text("\n".join(lines(random.Random(1))))
    output(["gcc", "-O2", HERE / "sql.c", "-Wl,-q", "-l:libsqlite3.a", "-lm", "-o", work / "sql"])
    for level in ("-O1", "-O2", "-O3"):
        text = output([tool("opfdo"), work / "sql", level, f"--train={{}} <{work}/train.sql", "--runs=20",
                       f"--check={{}} <{work}/measure.sql", "-o", work / "sql.fast"])
        change, low, high = map(float, re.findall(r"([-+][\d.]+)%", text))
        show(f"SQLite's time, {level}", f"{change:+.1f}%, from {low:+.1f}% to {high:+.1f}%", "-5%", change <= -5)
