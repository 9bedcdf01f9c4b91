#!/usr/bin/env python3
"""Race an installed Weft against Open MPI, Open MPI on UCX, MPICH and Intel MPI.

Every contender runs rows.c in turn, for several rounds, on this machine's loopback alone.
Times are medians in microseconds. "lead" is a peer's time over Weft's in the same round, as the
median of the rounds, against the peer where that is least: above 1 Weft wins. In the geometric
mean of several rows a lead counts as 2 at most, so that one row cannot carry a suite.

Trust only many rounds on an idle machine. All suites take about 15 minutes, and `huge` needs
9 GiB of memory. While tuning, race one row:

    race.py shm --rows latency-8 --peers ucx --rounds 11 --weft PREFIX

Needs Python 3.10, root (for a private network namespace), gcc, iproute2, micromamba and pip.
The peers are installed in $MPI_PEERS, by default ~/.cache/mpi-peers.
"""

import argparse
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import contenders
import results

# suite: (ranks, link, rows)
SUITES = {
    "shm": (
        2,
        "shm",
        (
            "latency-8 latency-1k latency-32k latency-1m stream-8 stream-64k stream-4m stream-256m "
            "after-idle-8 relay-1m halo-16k halo-1m strided-256k deep-match wild-match"
        ),
    ),
    "huge": (2, "shm", "huge-4g"),
    "tcp": (2, "tcp", "latency-8 latency-32k stream-8 stream-64k stream-4m allreduce-4m"),
    "coll": (2, "shm", "barrier allreduce-8 allreduce-4m bcast-1m alltoall-32k"),
    "rma": (2, "shm", "put-8 put-1m fetch-add"),
    "io": (2, "shm", "write-all-16m"),
    "crowd": (8, "shm", "barrier allreduce-8 allreduce-4m alltoall-32k"),
    "start": (4, "shm", ""),
}


def run(name: str, command: list[str]) -> dict[str, float]:
    """A job's rows, and its whole duration as row "launch"; nothing if it failed."""
    began = time.perf_counter()
    job = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        output, errors = job.communicate(timeout=120)
    except subprocess.TimeoutExpired:
        os.killpg(job.pid, signal.SIGTERM)
        output, errors = job.communicate()
    except KeyboardInterrupt:
        os.killpg(job.pid, signal.SIGTERM)  # Its own session does not hear the terminal.
        raise
    if job.returncode != 0:
        print(f"{name} failed ({job.returncode}): {errors.strip()[:300]}", file=sys.stderr)
        return {}
    times = {"launch": (time.perf_counter() - began) * 1e6}
    for words in map(str.split, output.splitlines()):
        if len(words) == 2 and words[0] in command:
            times[words[0]] = float(words[1])
    return times


def cpu_model() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()


def race(suite: str, args: argparse.Namespace, scratch: Path) -> results.Suite:
    ranks, link, names = SUITES[suite]
    rows = args.rows.split(",") if args.rows else names.split()
    cores = len(os.sched_getaffinity(0))
    field = contenders.peers(link, crowded=ranks > cores)
    if args.peers:
        field = {name: peer for name, peer in field.items() if name in args.peers.split(",")}
    if not field:
        raise ValueError(f"{suite}: none of these peers runs with more ranks than cores")
    if args.weft:
        field["weft"] = contenders.weft(args.weft.resolve(), link)
    for name, contender in field.items():
        contenders.compile_rows(name, contender.prefix, suite, scratch / name)

    runs: dict[str, list[dict[str, float]]] = {name: [] for name in field}
    order = list(field)
    for _ in range(args.rounds):
        order.append(order.pop(0))
        for name in order:
            runs[name].append(run(name, [*field[name].launch(ranks), str(scratch / name), *rows]))

    return results.Suite(
        name=suite,
        ranks=ranks,
        rounds=args.rounds,
        cpu=cpu_model(),
        cores=cores,
        kernel=platform.release(),
        versions={name: contenders.version(name, field[name].prefix) for name in field},
        times={
            row: {name: [times.get(row) for times in runs[name]] for name in field}
            for row in rows or ["launch"]
        },
    )


def show(suite: results.Suite) -> None:
    columns = "".join(f"{name:>13}" for name in suite.versions)
    print(f"\n{suite.name:<15}{columns}" + "    lead" * suite.has_leads())
    for row in suite.times:
        line = f"{row:<15}" + "".join(f"{suite.median(row, name):13.3f}" for name in suite.versions)
        print(line + (f"{suite.lead(row):8.2f}" if suite.has_leads() else ""))
    if suite.has_leads():
        worst = min(map(suite.lead, suite.times))
        print(f"{suite.name}: mean lead {suite.mean_lead():.2f}, worst row {worst:.2f}")
    sys.stdout.flush()


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    peers = results.TITLES.keys() - {"weft"}
    parser.add_argument("suites", nargs="*", help=f"of: {' '.join(SUITES)} (default: all)")
    parser.add_argument("--weft", type=Path, help="prefix given to `make install`")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", help=f"only some of {','.join(sorted(peers))}")
    parser.add_argument("--rows", help="only these, comma-separated")
    parser.add_argument("--need", type=float, default=0, help="fail below this mean lead")
    parser.add_argument("--save", type=Path, help="write every time as JSON, for report.py")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    rows = {row for _, _, names in SUITES.values() for row in names.split()}
    for kind, given, known in [
        ("suite", args.suites, set(SUITES)),
        ("peer", args.peers.split(",") if args.peers else [], peers),
        ("row", args.rows.split(",") if args.rows else [], rows),
    ]:
        if unknown := set(given) - known:
            parser.error(f"no such {kind}: {' '.join(unknown)}. Of: {' '.join(sorted(known))}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.weft and not (args.weft / "bin/mpiexec").exists():
        parser.error(f"{args.weft} has no bin/mpiexec")
    if args.need and not args.weft:
        parser.error("--need needs --weft")
    if args.save and (args.save.is_dir() or not args.save.parent.is_dir()):
        parser.error(f"cannot make the file {args.save}")
    return args


def main() -> int:
    args = arguments()
    if not args.isolated:
        contenders.install_peers()
        os.execvp(
            "unshare", ["unshare", "-n", sys.executable, sys.argv[0], "--isolated", *sys.argv[1:]]
        )
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    suites = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.suites or SUITES:
            suites.append(race(name, args, Path(scratch)))
            if args.save:
                results.save(args.save, suites)
            show(suites[-1])
    return 0 if all(s.mean_lead() > args.need for s in suites if s.has_leads()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"race: {error}")
