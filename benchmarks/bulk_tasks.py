"""The five tasks of `programs.py`: their data, their true answers, and each way to solve them.

Each function writes its task's data into the folder or into `tables`, which `shop.py` serves.
"""

import json
import random
import re
import subprocess
from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from langchain_core.messages import ToolCall, ToolMessage

from langchain_toolsearch.scripted import call

# Under the default limits on a program's calls, which are 200 for ours and 256 for quickjs.
MOST_CALLS = 180
WORDS = ["login", "invoice", "refund", "parcel", "late", "broken", "missing", "address", "slow"]
COUNTRIES = ["BR", "CA", "DE", "ES", "FR", "IN", "JP", "MX", "NL", "US"]

Script = Generator[list[ToolCall], list[ToolMessage], list[str]]
"""A model's part in a task. It yields each turn's calls, reads the results and then answers."""


@dataclass
class Task:
    name: str
    request: str
    query: str
    tools: list[str]
    truth: list[str]
    direct: Callable[[], Script]
    python: str
    javascript: str
    # A person approves each of the deletions in `truth`, and rejects this one.
    rejected: str | None = None
    # Finds the coupons to delete, for a model that then deletes them with direct calls.
    javascript_that_only_reads: str | None = None


def generate(folder: Path, scale: float) -> list[Task]:
    def size(usual):
        return max(4, round(usual * scale))

    tables, shuffle, calls = {}, random.Random(0), min(size(30), MOST_CALLS)
    tasks = [
        filtering(tables, shuffle, size(2_000)),
        joining(tables, shuffle, folder / "files", size(500), size(2_000)),
        fanning_out(shuffle, folder / "repo", calls),
        paging(tables, shuffle, calls, size(1_500) // calls),
        writing(tables, shuffle, size(300), min(size(10), MOST_CALLS)),
    ]
    (folder / "tables.json").write_text(json.dumps(tables))
    for task in tasks:
        task.python, task.javascript = dedent(task.python).strip(), dedent(task.javascript).strip()
    return tasks


def rows_in(result: ToolMessage) -> list[dict]:
    """The whole rows that a model can read in a result, even if the result was cut."""
    return [json.loads(row) for row in re.findall(r'\{"[^{}]*\}', result.text)]


def filtering(tables, shuffle, size):
    disputed = sorted(shuffle.sample(range(size), 3))
    tables["orders"] = [
        {
            "id": f"O{at}",
            "customer": f"C{shuffle.randrange(500)}",
            "date": f"2026-{shuffle.randint(1, 12):02}-{shuffle.randint(1, 28):02}",
            "status": "disputed" if at in disputed else shuffle.choice(["paid", "shipped"]),
            "total": shuffle.randint(5, 900),
        }
        for at in range(size)
    ]

    def direct():
        [orders] = yield [call("list_orders")]
        return [row["id"] for row in rows_in(orders) if row["status"] == "disputed"]

    return Task(
        name="filter",
        request="Which orders are disputed?",
        query="list orders",
        tools=["list_orders"],
        truth=[f"O{at}" for at in disputed],
        direct=direct,
        python="""
            orders = (await list_orders())["result"]
            "Found: " + " ".join(o["id"] for o in orders if o["status"] == "disputed")
        """,
        javascript="""
            const orders = JSON.parse((await tools.listOrders({}))[0].text);
            "Found: " + orders.filter(o => o.status === "disputed").map(o => o.id).join(" ")
        """,
    )


def joining(tables, shuffle, folder, customers, payments):
    countries = shuffle.choices(COUNTRIES, k=customers)
    tables["customers"] = [
        {"id": f"C{at}", "name": f"Customer {at}", "country": country}
        for at, country in enumerate(countries)
    ]
    lines, totals = ["payment,customer,amount"], Counter()
    for at in range(payments):
        customer, amount = shuffle.randrange(customers), shuffle.randint(5, 900)
        lines.append(f"P{at},C{customer},{amount}")
        totals[countries[customer]] += amount
    folder.mkdir()
    path = folder / "payments.csv"
    path.write_text("\n".join(lines))

    def direct():
        listed, file = yield [call("list_customers"), call("read_text_file", path=str(path))]
        country, sums = {row["id"]: row["country"] for row in rows_in(listed)}, Counter()
        for customer, amount in re.findall(r"(C\d+),(\d+)", file.text):
            if customer in country:
                sums[country[customer]] += int(amount)
        return [f"{name}={total}" for name, total in sums.most_common(3)]

    return Task(
        name="join",
        request=f"Which three countries' customers paid most? {path} has payment,customer,amount.",
        query="list customers and read a text file",
        tools=["list_customers", "read_text_file"],
        truth=[f"{name}={total}" for name, total in totals.most_common(3)],
        direct=direct,
        python=f"""
            import asyncio
            customers, file = await asyncio.gather(
                list_customers(), read_text_file(path={json.dumps(str(path))})
            )
            country = {{c["id"]: c["country"] for c in customers["result"]}}
            sums = {{}}
            for line in file["content"].splitlines()[1:]:
                _, customer, amount = line.split(",")
                sums[country[customer]] = sums.get(country[customer], 0) + int(amount)
            top = sorted(sums.items(), key=lambda pair: -pair[1])[:3]
            "Found: " + " ".join(f"{{name}}={{total}}" for name, total in top)
        """,
        javascript=f"""
            const [customers, file] = await Promise.all([
              tools.listCustomers({{}}), tools.readTextFile({{path: {json.dumps(str(path))}}})
            ]);
            const country = new Map(JSON.parse(customers[0].text).map(c => [c.id, c.country]));
            const sums = {{}};
            for (const line of file[0].text.split("\\n").slice(1)) {{
              const [, customer, amount] = line.split(",");
              sums[country.get(customer)] = (sums[country.get(customer)] ?? 0) + Number(amount);
            }}
            const top = Object.entries(sums).sort((a, b) => b[1] - a[1]).slice(0, 3);
            "Found: " + top.map(pair => pair.join("=")).join(" ")
        """,
    )


def fanning_out(shuffle, folder, commits):
    def git(*arguments):
        author = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
        return subprocess.check_output(["git", *author, *arguments], cwd=folder, text=True)

    folder.mkdir()
    git("init", "--quiet")
    marked, truth = shuffle.sample(range(commits), 3), []
    for at in range(commits):
        lines = ["{}_{} = check({}, {})".format(*shuffle.sample(WORDS, 4)) for _ in range(40)]
        lines += ["breakpoint()"] * (at in marked)
        (folder / f"module_{at}.py").write_text("\n".join(lines) + "\n")
        git("add", ".")
        git("commit", "--quiet", "--message", f"Add module {at}")
        if at in marked:
            truth.insert(0, git("rev-parse", "HEAD")[:7])
    repo = str(folder)

    def direct():
        [log] = yield [call("git_log", repo_path=repo, max_count=commits)]
        hashes = re.findall(r"\b[0-9a-f]{40}\b", log.text)
        shown = yield [call("git_show", repo_path=repo, revision=each) for each in hashes]
        return [h[:7] for h, diff in zip(hashes, shown, strict=True) if "+breakpoint(" in diff.text]

    return Task(
        name="fan-out",
        request=f"Which of the last {commits} commits in {repo} add a breakpoint()?",
        query="show the commit log and the contents of a commit",
        tools=["git_log", "git_show"],
        truth=truth,
        direct=direct,
        python=f"""
            import asyncio, re
            repo = {json.dumps(repo)}
            log = await git_log(repo_path=repo, max_count={commits})
            hashes = re.findall(r"[0-9a-f]{{40}}", log)
            shown = await asyncio.gather(*[git_show(repo_path=repo, revision=h) for h in hashes])
            "Found: " + " ".join(h[:7] for h, diff in zip(hashes, shown) if "+breakpoint(" in diff)
        """,
        javascript=f"""
            const repo_path = {json.dumps(repo)};
            const log = await tools.gitLog({{repo_path, max_count: {commits}}});
            const hashes = log[0].text.match(/[0-9a-f]{{40}}/g);
            const shown = await Promise.all(
              hashes.map(revision => tools.gitShow({{repo_path, revision}}))
            );
            const found = hashes.filter((h, at) => shown[at][0].text.includes("+breakpoint("));
            "Found: " + found.map(h => h.slice(0, 7)).join(" ")
        """,
    )


def paging(tables, shuffle, pages, per_page):
    def ticket(at):
        priority = shuffle.choice(["low", "normal", "urgent"])
        assignee = shuffle.choice(["ada", "bo", "cy", *[None] * (priority != "urgent")])
        if at in forgotten:
            priority, assignee = "urgent", None
        subject = " ".join(shuffle.sample(WORDS, 5))
        return {"id": f"T{at}", "subject": subject, "priority": priority, "assignee": assignee}

    forgotten = sorted(shuffle.sample(range(pages * per_page), 3))
    # The cursors cannot be guessed, so the pages must be read one after the other.
    cursors = ["first", *(shuffle.randbytes(6).hex() for _ in range(pages - 1)), None]
    tables["pages"] = {
        cursors[page]: {
            "tickets": [ticket(page * per_page + at) for at in range(per_page)],
            "next_cursor": cursors[page + 1],
        }
        for page in range(pages)
    }

    def direct():
        found, arguments = [], {}
        while True:
            [result] = yield [call("list_tickets", **arguments)]
            page = json.loads(result.text)
            urgent = [each for each in page["tickets"] if each["priority"] == "urgent"]
            found += [each["id"] for each in urgent if not each["assignee"]]
            if not page["next_cursor"]:
                return found
            arguments = {"cursor": page["next_cursor"]}

    return Task(
        name="paging",
        request="Which urgent tickets have no assignee?",
        query="list support tickets",
        tools=["list_tickets"],
        truth=[f"T{at}" for at in forgotten],
        direct=direct,
        python="""
            found, cursor = [], None
            while True:
                page = await list_tickets(cursor=cursor)
                for t in page["tickets"]:
                    if t["priority"] == "urgent" and not t["assignee"]:
                        found.append(t["id"])
                cursor = page["next_cursor"]
                if not cursor:
                    break
            "Found: " + " ".join(found)
        """,
        javascript="""
            const found = [];
            let cursor;
            do {
              const page = JSON.parse((await tools.listTickets({cursor}))[0].text);
              for (const t of page.tickets)
                if (t.priority === "urgent" && !t.assignee) found.push(t.id);
              cursor = page.next_cursor;
            } while (cursor);
            "Found: " + found.join(" ")
        """,
    )


def deleting(codes) -> Script:
    results = yield [call("delete_coupon", code=code) for code in codes]
    return [code for code, result in zip(codes, results, strict=True) if result.status != "error"]


def writing(tables, shuffle, size, deletions):
    expired = sorted(shuffle.sample(range(size), deletions))
    tables["coupons"] = [
        {
            "code": f"SAVE{at}",
            "percent": shuffle.choice([5, 10, 20]),
            "expires": f"{2025 if at in expired else 2027}-{shuffle.randint(1, 12):02}-01",
        }
        for at in range(size)
    ]
    codes = [f"SAVE{at}" for at in expired]

    def direct():
        [coupons] = yield [call("list_coupons")]
        return (yield from deleting([c["code"] for c in rows_in(coupons) if c["expires"] < "2026"]))

    reading = dedent("""
        const coupons = JSON.parse((await tools.listCoupons({}))[0].text);
        const codes = coupons.filter(c => c.expires < "2026").map(c => c.code);
    """).lstrip()
    return Task(
        name="guarded write",
        request="Delete the coupons that expired before 2026.",
        query="list coupons and delete a coupon",
        tools=["list_coupons", "delete_coupon"],
        truth=codes[:1] + codes[2:],
        rejected=codes[1],
        direct=direct,
        python="""
            import asyncio
            async def delete(code):
                try:
                    await delete_coupon(code=code)
                    return code
                except RuntimeError:
                    return None
            coupons = (await list_coupons())["result"]
            codes = [c["code"] for c in coupons if c["expires"] < "2026"]
            deleted = await asyncio.gather(*[delete(code) for code in codes])
            "Found: " + " ".join(code for code in deleted if code)
        """,
        javascript=reading
        + dedent("""
            const ends = await Promise.allSettled(codes.map(code => tools.deleteCoupon({code})));
            "Found: " + codes.filter((code, at) => ends[at].status === "fulfilled").join(" ")
        """).strip(),
        javascript_that_only_reads=reading + '"Found: " + codes.join(" ")',
    )
