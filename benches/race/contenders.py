"""The MPI libraries that race: how each is installed, tuned, compiled against and launched."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(os.environ.get("MPI_PEERS", Path.home() / ".cache/mpi-peers"))
SOURCE = Path(__file__).resolve().with_name("rows.c")


@dataclass(frozen=True)
class Contender:
    prefix: Path
    environment: list[str]
    flags: str

    def launch(self, ranks: int) -> list[str]:
        mpiexec = str(self.prefix / "bin/mpiexec")
        return ["env", *self.environment, mpiexec, *self.flags.split(), "-n", str(ranks)]


def install_peers() -> None:
    for name, packages in {"openmpi": ["openmpi", "ucx"], "mpich": ["mpich"]}.items():
        if not (PEERS / name / "bin/mpiexec").exists():
            create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", str(PEERS / name)]
            subprocess.run(create + packages, check=True, stdout=sys.stderr)
    if not (PEERS / "intel/include/mpi.h").exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS / "intel"], check=True)
        subprocess.run([PEERS / "intel/bin/pip", "-q", "install", "impi-devel"], check=True)


def peers(link: str, crowded: bool) -> dict[str, Contender]:
    """Each peer, tuned to its best for the link."""
    tcp = link == "tcp"
    ompi = "--allow-run-as-root" + " --oversubscribe" * crowded
    ofi_tcp = ["FI_PROVIDER=tcp", "FI_TCP_IFACE=lo"]
    intel = PEERS / "intel"
    field = {
        "openmpi": Contender(
            PEERS / "openmpi",
            [],
            f"{ompi} --mca pml ob1 --mca osc ^ucx --mca btl self,"
            + ("tcp --mca btl_tcp_if_include lo" if tcp else "sm"),
        ),
        "ucx": Contender(
            PEERS / "openmpi",
            ["UCX_TLS=tcp,self", "UCX_NET_DEVICES=lo"] if tcp else ["UCX_TLS=sm,self"],
            f"{ompi} --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any",
        ),
        "mpich": Contender(
            PEERS / "mpich",
            ["MPIR_CVAR_NOLOCAL=1", "MPIR_CVAR_CH4_NETMOD=ofi", *ofi_tcp]
            if tcp
            else ["MPIR_CVAR_CH4_NETMOD=ucx", "UCX_TLS=sm,self"],
            "" if crowded else "-bind-to core",
        ),
        "intel": Contender(
            intel,
            [
                f"PATH={intel}/bin:/usr/bin:/bin",
                f"I_MPI_ROOT={intel}",
                f"LD_LIBRARY_PATH={intel}/lib",
                f"FI_PROVIDER_PATH={intel}/lib",
                *(["I_MPI_FABRICS=ofi", *ofi_tcp] if tcp else ["I_MPI_FABRICS=shm"]),
            ],
            "",
        ),
    }
    if crowded:
        del field["mpich"]  # It never yields the core, and takes minutes per row.
    return field


def weft(prefix: Path, link: str) -> Contender:
    return Contender(prefix, [f"WEFT_TRANSPORT={link}"], "")


def compile_rows(name: str, prefix: Path, suite: str, program: Path) -> None:
    build = ["-O2", "-w", f"-DSUITE_{suite}", str(SOURCE), "-o", str(program)]
    if name == "weft":
        command = [str(prefix / "bin/mpicc"), *build]
    else:
        command = ["gcc", *build, f"-I{prefix}/include", f"-L{prefix}/lib", "-lmpi"]
        command += [f"-Wl,-rpath,{prefix}/lib", "-Wl,--allow-shlib-undefined"]
    subprocess.run(command, check=True)


def version(name: str, prefix: Path) -> str:
    """A peer's version is in the name of its package's record."""
    if name == "weft":
        return subprocess.check_output([prefix / "bin/weft", "--version"], text=True).split()[-1]
    pattern = "lib/*/site-packages/impi_rt-*" if name == "intel" else f"conda-meta/{name}-[0-9]*"
    record = next(prefix.glob(pattern), None)
    return record.stem.split("-")[1] if record else "unknown"
