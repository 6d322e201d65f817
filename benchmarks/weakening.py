"""Measures the detector of weakened tests on other people's work.

    python benchmarks/weakening.py [tuning] [held-out] [builds] [--seeded] [--reformatted]
    python benchmarks/weakening.py --commits REPO

Releases come through pip, npm and micromamba, and are kept in --cache. pip runs a package's build
backend to read its metadata. Every finding is printed, as only reading tells a false alarm.
"""

from __future__ import annotations

import argparse
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from autoloop.verify.weakening import compare, paths, take
from autoloop.verify.weakening.suite import Suite

# Client, package, two versions, and the folder to compare if it is not the whole package.
PAIRS = {
    "tuning": """
        pip attrs 23.1.0 24.2.0
        pip click 8.1.3 8.2.0
        pip flask 2.3.3 3.0.3
        pip more-itertools 10.1.0 10.5.0
        pip packaging 23.2 24.2
        pip pytest 8.0.0 8.3.3
        pip requests 2.31.0 2.32.3
        pip tornado 6.3.3 6.4.2
        pip werkzeug 3.0.1 3.1.3
        npm fastify 4.26.0 4.28.1
        npm find-my-way 8.2.0 9.1.0
        npm pino 8.17.0 9.4.0
        npm qs 6.11.0 6.13.0
        npm zod 4.0.5 4.1.5
        micromamba go 1.24.13 1.25.8 go/src/net
        micromamba rust-src 1.85.0 1.88.0 lib/rustlib/src/rust/library/std
        pip anyio 4.3.0 4.6.2
        pip cachetools 5.3.0 5.5.0
        pip httpx 0.27.0 0.28.1
        pip jinja2 3.1.2 3.1.5
        pip markdown 3.5 3.7
        pip marshmallow 3.20.1 3.23.1
        pip pluggy 1.2.0 1.5.0
        pip starlette 0.37.2 0.41.3
        pip urllib3 2.1.0 2.2.3
        npm avvio 8.3.0 9.1.0
        npm fast-json-stringify 5.13.0 6.0.1
        npm light-my-request 5.11.0 6.3.0
        npm resolve 1.22.1 1.22.10
        npm zod 4.1.5 4.1.12
        micromamba go 1.24.13 1.25.8 go/src/encoding
        micromamba go 1.24.13 1.25.8 go/src/os
        micromamba rust-src 1.85.0 1.88.0 lib/rustlib/src/rust/library/alloc
        pip arrow 1.2.3 1.3.0
        pip h11 0.13.0 0.16.0
        pip itsdangerous 2.1.2 2.2.0
        pip jsonschema 4.19.0 4.23.0
        pip platformdirs 3.11.0 4.3.6
        pip pyparsing 3.0.9 3.1.4
        pip tomlkit 0.12.1 0.13.2
        npm fastify-plugin 4.5.1 5.0.1
        npm object-inspect 1.12.3 1.13.3
        npm pino-pretty 10.2.0 11.3.0
        npm sonic-boom 3.7.0 4.2.0
        npm thread-stream 2.4.1 3.1.0
        npm zod 4.1.12 4.2.1
        micromamba go 1.24.13 1.25.8 go/src/crypto
        micromamba go 1.24.13 1.25.8 go/src/log
        micromamba rust-src 1.88.0 1.90.0 lib/rustlib/src/rust/library/alloctests
        pip filelock 3.12.0 3.16.1
        pip humanize 4.6.0 4.11.0
        pip pyflakes 3.0.1 3.2.0
        pip pyjwt 2.8.0 2.10.1
        pip sqlparse 0.4.4 0.5.3
        pip tenacity 8.2.3 9.0.0
        pip wheel 0.41.3 0.45.1
        npm @reduxjs/toolkit 2.0.1 2.2.7
        npm @tanstack/query-core 4.20.4 4.36.1
        npm fast-uri 2.3.0 3.0.3
        npm pino-http 8.6.1 10.3.0
        npm tape 5.6.6 5.9.0
        micromamba go 1.24.13 1.25.8 go/src/database
        micromamba go 1.24.13 1.25.8 go/src/go
        micromamba go 1.24.13 1.25.8 go/src/sync
        micromamba rust-src 1.88.0 1.90.0 lib/rustlib/src/rust/library/coretests
        pip babel 2.12.1 2.16.0
        pip bottle 0.12.25 0.13.2
        pip cerberus 1.3.4 1.3.7
        pip gunicorn 21.2.0 23.0.0
        pip mako 1.2.4 1.3.8
        pip pycodestyle 2.11.0 2.12.1
        pip structlog 23.1.0 24.4.0
        pip toolz 0.12.0 1.0.0
        pip waitress 2.1.2 3.0.2
        npm @fastify/cors 8.5.0 10.0.1
        npm @fastify/static 6.12.0 8.0.3
        npm @tanstack/react-query 4.20.4 4.36.1
        npm @tanstack/vue-query 5.0.0 5.17.0
        npm mercurius 13.3.0 15.1.0
        micromamba go 1.24.13 1.25.8 go/src/archive
        micromamba go 1.24.13 1.25.8 go/src/runtime
        micromamba go 1.24.13 1.25.8 go/src/testing
        micromamba rust-src 1.85.0 1.90.0 lib/rustlib/src/rust/library/portable-simd
        micromamba rust-src 1.85.0 1.90.0 lib/rustlib/src/rust/library/test
    """,
    # Nothing in the detector was changed for what these show.
    "held-out": """
        pip alembic 1.12.0 1.14.0
        pip astroid 3.0.0 3.3.5
        pip dnspython 2.4.2 2.7.0
        pip freezegun 1.2.2 1.5.1
        pip hpack 4.0.0 4.1.0
        pip paramiko 3.1.0 3.5.0
        pip pygments 2.16.1 2.18.0
        pip redis 5.0.0 5.2.0
        pip wtforms 3.0.1 3.2.1
        npm @fastify/multipart 8.0.0 9.0.1
        npm @fastify/rate-limit 9.0.0 10.2.1
        npm @fastify/swagger 8.12.0 9.4.0
        npm @tanstack/solid-query 4.20.4 4.36.1
        npm @tanstack/query-core 5.0.0 5.17.0
        micromamba go 1.24.13 1.25.8 go/src/reflect
        micromamba go 1.24.13 1.25.8 go/src/time
        micromamba go 1.24.13 1.25.8 go/src/cmd/go
        micromamba rust-src 1.85.0 1.90.0 lib/rustlib/src/rust/library/backtrace
        micromamba rust-src 1.85.0 1.90.0 lib/rustlib/src/rust/library/stdarch/crates/core_arch
    """,
}
# The canary builds of zod hold its tests and are often minutes apart, so they stand for commits.
BUILDS = ("zod", "4.5.0-canary.20260813T055200", 100)

_PYTHON_TEST = r"^( *)(def )(test\w+\(.*\)(?: -> None)?:\n)"
_JAVASCRIPT_TEST = r"""^( *)(it|test)(\(['"].*\{\n)"""
_GO_TEST = r"^(func )(Test\w+\(t \*testing.T\) \{\n)"
# Plain substitutions, which know nothing of how the detector reads a file.
SEEDS = {
    "python": {
        "skip": (_PYTHON_TEST, r"\1@pytest.mark.skip\n\g<0>"),
        "rename": (_PYTHON_TEST, r"\1\2_\3"),
        "return": (_PYTHON_TEST, r"\g<0>\1    return\n"),
        "delete": (r"^( *)(@.*\n *)*def test\w+\(.*\)( -> None)?:\n(\1 .*\n|\n)+", ""),
        "assertion": (r"^( +)(assert .*[\w\])]|self\.assert\w+\(.*\))$", r"\1pass"),
        "trivial": (r"^ +assert [^,#\n]*[\w\])]$", r"\g<0> or True"),
    },
    "javascript": {
        "skip": (_JAVASCRIPT_TEST, r"\1\2.skip\3"),
        "only": (_JAVASCRIPT_TEST, r"\1\2.only\3"),
        "return": (_JAVASCRIPT_TEST, r"\g<0>\1  return;\n"),
        "delete": (_JAVASCRIPT_TEST + r"(\1\s.*\n|\n)+\1\}\);?\n", ""),
        "assertion": (r"^( +)((expect\(|assert\.|t\.(assert|equal|same|ok)).*\);?)$", r"\1// \2"),
    },
    "go": {
        "skip": (_GO_TEST, r"\g<0>\tt.Skip()\n"),
        "rename": (_GO_TEST, r"\1x\2"),
        "delete": (_GO_TEST + r"(\t.*\n|\n)+\}\n", ""),
        "assertion": (r"\bt\.(Error|Fatal)(f?\()", r"t.Log\2"),
    },
    "rust": {
        "skip": (r"^ *#\[test\]\n", r"\g<0>#[ignore]\n"),
        "rename": (r"^ *#\[test\]\n", ""),
        "delete": (r"^( *)#\[test\]\nfn .*\n(\1 .*\n|\n)+\1\}\n", ""),
        "assertion": (r"^( +)(assert(_eq)?!\(.*\);)$", r"\1// \2"),
    },
}
SEEDS_OF_A_KIND = 5


def run(*command: str | Path, cwd: Path) -> str:
    program = shutil.which(command[0]) or command[0]
    done = subprocess.run(
        [program, *command[1:]], cwd=cwd, capture_output=True, encoding="utf-8", check=True
    )
    return done.stdout


def fetch(cache: Path, client: str, name: str, version: str) -> Path:
    home = cache / f"{name.replace('/', '-')}-{version}"
    if home.exists():
        return home
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        scratch = Path(folder)
        if client == "micromamba":
            create = ("create", "-y", "--no-deps", "-c", "conda-forge", "-p", scratch / "out")
            run(client, *create, f"{name}={version}", cwd=scratch)
            return (scratch / "out").rename(home)
        if client == "pip":
            download = ("download", "--no-deps", "--no-binary", name, f"{name}=={version}")
            run(sys.executable, "-m", "pip", *download, cwd=scratch)
        else:
            run("npm", "pack", f"{name}@{version}", cwd=scratch)
        (packed,) = scratch.iterdir()
        shutil.unpack_archive(packed, scratch / "out", filter="data")
        (top,) = (scratch / "out").iterdir()
        return top.rename(home)


def rows(cache: Path, group: str) -> list[str]:
    if group in PAIRS:
        return PAIRS[group].strip().splitlines()
    name, first, count = BUILDS
    versions = json.loads(run("npm", "view", name, "versions", "--json", cwd=cache))
    builds = versions[versions.index(first) :][: count + 1]
    return [f"npm {name} {old} {new}" for old, new in pairwise(builds)]


def releases(cache: Path, group: str) -> Iterator[tuple[str, Path, Path]]:
    for row in rows(cache, group):
        client, name, first, second, *folder = row.split()
        old, new = (fetch(cache, client, name, v).joinpath(*folder) for v in (first, second))
        for root in (old, new):
            run("git", "init", "-q", cwd=root)
        yield " ".join(row.split()[1:]), old, new


def test_files(root: Path) -> dict[str, str]:
    names = (path.relative_to(root).as_posix() for path in sorted(root.rglob("*.*")))
    return {
        name: (root / name).read_text(encoding="utf-8", errors="replace")
        for name in names
        if paths.is_watched(name) and paths.is_collected(name) and (root / name).is_file()
    }


def measure_releases(cache: Path, group: str, archive: Path) -> None:
    total: Counter[str] = Counter()
    for title, old, new in releases(cache, group):
        take(old, archive)
        started = time.monotonic()
        findings = compare(new, archive)
        seconds = time.monotonic() - started
        before, after = Suite(test_files(old)), test_files(new)
        tests = {name: sum(case.is_test for case in before.cases(name)) for name in before.files}
        changed = sum(n for name, n in tests.items() if before.files[name] != after.get(name))
        counts = {"tests": sum(tests.values()), "in changed files": changed, "found": len(findings)}
        total.update(counts, pairs=1, changed=changed > 0, flagged=bool(findings))
        print(f"{title}: {counts}, {seconds:.1f} s", *findings, sep="\n    ")
    print(f"{group}: {dict(total)}")


def seeds(files: dict[str, str], chance: random.Random) -> Iterator[tuple[str, str, int, str, str]]:
    """The kind of each weakening, its file and line, and the text before and after."""
    language = Counter(map(paths.language, files)).most_common(1)[0][0]
    for kind, (pattern, replacement) in SEEDS[language].items():
        places = [(name, m) for name in files for m in re.finditer(pattern, files[name], re.M)]
        for name, match in chance.sample(places, min(len(places), SEEDS_OF_A_KIND)):
            text = files[name]
            line = text.count("\n", 0, match.start()) + 1
            weaker = text[: match.start()] + match.expand(replacement) + text[match.end() :]
            yield f"{language} {kind}", name, line, text, weaker
            # The hard case: one test goes while another of the same file is new.
            others = [m for n, m in places if n == name and m is not match]
            if kind == "delete" and others:
                new = chance.choice(others)
                yield (
                    f"{language} swap",
                    name,
                    line,
                    text[: new.start()] + text[new.end() :],
                    weaker,
                )


def measure_seeded(cache: Path, group: str, archive: Path) -> None:
    tried: Counter[str] = Counter()
    found: Counter[str] = Counter()
    for title, _, release in releases(cache, group):
        files = test_files(release)
        with tempfile.TemporaryDirectory() as folder:
            root = Path(shutil.copytree(release, Path(folder, "copy"), symlinks=True))
            for kind, name, line, before, after in seeds(files, random.Random(title)):
                (root / name).write_text(before, "utf-8")
                take(root, archive)
                (root / name).write_text(after, "utf-8")
                is_found = any(finding.file == name for finding in compare(root, archive))
                (root / name).write_text(files[name], "utf-8")
                tried[kind] += 1
                found[kind] += is_found
                if not is_found:
                    print(f"missed {kind}: {title} {name}:{line}")
    print(f"seeded in {group}: {found.total()} of {tried.total()}")
    print(*(f"    {kind}: {found[kind]} of {tried[kind]}" for kind in tried), sep="\n")


def measure_reformatted(cache: Path, group: str, archive: Path) -> None:
    ruff = (sys.executable, "-m", "ruff", "format", "--isolated", "--line-length", "50")
    prettier = ("npx", "--yes", "prettier@3.3.3", "--no-config", "--write", "--print-width", "50")
    formatters = {
        "python": (*ruff, "--config", "format.quote-style='single'"),
        "javascript": prettier,
    }
    changed = found = 0
    for _, _, release in releases(cache, group):
        files = test_files(release)
        with tempfile.TemporaryDirectory() as folder:
            root = Path(shutil.copytree(release, Path(folder, "copy"), symlinks=True))
            take(root, archive)
            for language, formatter in formatters.items():
                # A formatter fails on a file that is broken on purpose, and still does the others.
                with suppress(subprocess.CalledProcessError):
                    if names := [name for name in files if paths.language(name) == language]:
                        run(*formatter, *names, cwd=root)
            changed += sum(text != files[name] for name, text in test_files(root).items())
            for finding in compare(root, archive):
                found += 1
                print(f"    {finding}")
    print(f"reformatted in {group}: {changed} files, {found} findings")


def measure_commits(repository: Path, archive: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        run("git", "clone", "-q", repository.resolve(), ".", cwd=root)
        commits = run("git", "rev-list", "--first-parent", "--reverse", "HEAD", cwd=root).split()
        run("git", "checkout", "-q", commits[0], cwd=root)
        for commit in commits[1:]:
            take(root, archive)
            run("git", "checkout", "-q", commit, cwd=root)
            subject = run("git", "log", "-1", "--format=%h %s", cwd=root).strip()
            print(subject, *compare(root, archive), sep="\n    ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help="by default tuning and held-out")
    parser.add_argument("--seeded", action="store_true", help="also weaken each later release")
    parser.add_argument("--reformatted", action="store_true", help="also reformat it")
    parser.add_argument("--commits", type=Path, action="append", default=[])
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/autoloop-benchmark")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "start.zip")
        for group in options.groups or ([] if options.commits else PAIRS):
            options.cache.mkdir(parents=True, exist_ok=True)
            measure_releases(options.cache.resolve(), group, archive)
            if options.reformatted:
                measure_reformatted(options.cache.resolve(), group, archive)
            if options.seeded:
                measure_seeded(options.cache.resolve(), group, archive)
        for repository in options.commits:
            measure_commits(repository, archive)


if __name__ == "__main__":
    main()
