"""The targets of the default `fit`, beside the release, frozen features and fastai, and a picture of `--time`.

    pip install -e '.[benchmark]'
    python benchmarks/suite.py WORK --suite SETS_FOLDER --data DATA_FOLDER [--only sets curve] [--seeds 3]
    python benchmarks/suite.py WORK --report [--picture docs/pictures/error-against-time.png]

SETS_FOLDER holds a folder for each set, with class folders in its train/ and test/. DATA_FOLDER holds plant2021/,
dogs-vs-cats/, digit-recognizer.zip and answers/. Download the pretrained weights first, or that is timed too.

This takes hours. Each measurement is added to WORK/results.jsonl as it ends, and a later run skips those that are
there. The lines of another machine can be appended to that file. Only the part `gpu` uses a CUDA device.
"""

import argparse
import compileall
import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import hardware
from suite_picture import draw
from suite_plan import CONTENDERS, KNOWN, PARTS, FolderSet, Job, plan
from suite_results import Results
from suite_runner import Runner
from suite_table import Table

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "4f40229"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("work", type=Path, metavar="WORK", help="The folder for the measurements.")
    add("--suite", type=Path, metavar="SETS_FOLDER")
    add("--data", type=Path, metavar="DATA_FOLDER", help="For the parts `known` and `gpu`.")
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="The parts to measure.")
    add("--sets", nargs="+", help=f"Names in SETS_FOLDER, or of {', '.join(KNOWN)}. All by default.")
    add("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    add("--seeds", type=int, default=3)
    add("--again", nargs="+", choices=CONTENDERS, default=(), help="Measure these anew, in the chosen parts and sets.")
    add("--release", type=Path, help=f"The src/ folder of commit {RELEASE}, where there is no git history.")
    add("--commit", help="The commit of this version, where there is no git history.")
    add("--report", action="store_true", help="Measure nothing: print and draw what WORK holds.")
    add("--picture", type=Path, help="A PNG or SVG file. By default it is WORK/error-against-time.png.")
    return parser.parse_args()


def git(*arguments: object, instead: str) -> str:
    try:
        return subprocess.check_output(["git", *map(str, arguments)], cwd=ROOT, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        raise SystemExit(f"`git {arguments[0]}` failed in {ROOT}. Give {instead}.") from None


def copy_source(version: str, release: Path | None, folder: Path) -> Path:
    """A compiled copy of a version, so that neither pays for compiling, and an edit during the run changes nothing."""
    if source := ROOT / "src" if version == "this" else release:
        if not (source / "leaflight/__init__.py").is_file():
            raise SystemExit(f"{source} does not hold the package leaflight/.")
        shutil.copytree(source, folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    else:
        git("archive", "-o", archive := folder.with_suffix(".zip"), RELEASE, "src", instead="--release")
        shutil.unpack_archive(archive, folder)
    compileall.compile_dir(folder, quiet=1)
    return folder / "src"


def chosen_sets(options: argparse.Namespace) -> tuple[dict[str, FolderSet], list[str]]:
    """The sets of class folders, and the names of the others."""
    folders = (
        {path.parent.name: path.parent.resolve() for path in sorted(options.suite.glob("*/train"))}
        if options.suite
        else {}
    )
    if options.suite and not folders:
        raise SystemExit(f"No folder in {options.suite} has a train/.")
    if taken := set(folders) & set(KNOWN):
        raise SystemExit(f"Rename {', '.join(taken)} in {options.suite}: a set of --data has that name.")
    names = [*folders, *(KNOWN if options.data else ["demo"])]
    if unknown := set(options.sets or ()) - set(names):
        raise SystemExit(f"There is no set {', '.join(unknown)}. --suite and --data give {', '.join(names)}.")
    names = options.sets or names
    return {name: FolderSet.read(folders[name]) for name in names if name in folders}, [n for n in names if n in KNOWN]


def jobs_left(jobs: list[Job], options: argparse.Namespace, results: Results, has_gpu: bool) -> list[Job]:
    jobs = [job for job in jobs if job.contender in options.contenders and (has_gpu or job.device == "cpu")]
    return [job for job in jobs if job.contender in options.again or not results.has(job)]


def measure_all(options: argparse.Namespace, results: Results) -> None:
    # Imported here, so that --report is quick.
    import torch

    from leaflight.models.hardware import fast_at_bfloat16

    sets, known = chosen_sets(options)
    jobs = jobs_left(plan(options.only, sets, known, options.seeds), options, results, torch.cuda.is_available())
    contenders = {job.contender for job in jobs}
    if "fastai" in contenders and not importlib.util.find_spec("fastai"):
        raise SystemExit("fastai is missing: pip install -e '.[benchmark]', or leave it out of --contenders.")
    commits = {"release": RELEASE}
    if "this" in contenders:
        commits["this"] = options.commit or git("describe", "--always", "--dirty", instead="--commit")
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        sources = {name: copy_source(name, options.release, Path(scratch, name)) for name in contenders & set(commits)}
        runner = Runner(sets, options.data, sources, options.work, fast_at_bfloat16(torch.device("cpu")))
        # Every seed goes first, so that no mean mixes old figures with new, and a run without --again carries on.
        anew = {job._replace(seed=0) for job in jobs if job.contender in options.again}
        for job in [job for job in results.lines if job._replace(seed=0) in anew]:
            results.add(job, outcome="withdrawn")
        machine = hardware()
        for number, job in enumerate(jobs, 1):
            print(f"{number} of {len(jobs)}: {job}", file=sys.stderr, flush=True)
            found = runner.run(job)
            results.add(job, **found, hardware=machine, commit=commits.get(job.contender))
            said = found.get("message", found.get("scores"))
            print(f"    {found['outcome']} in {found['seconds']:.1f} s: {said}", file=sys.stderr, flush=True)


def main() -> None:
    options = parse()
    results = Results(options.work / "results.jsonl")
    if not options.report:
        measure_all(options, results)
    if not results.lines:
        raise SystemExit(f"{results.path} holds no measurement.")
    sets = results.sets(options.sets)
    print(Table(results, sets))
    if sets:
        draw(results, list(sets), picture := options.picture or options.work / "error-against-time.png")
        print(f"Drew {picture}", file=sys.stderr)


if __name__ == "__main__":
    main()
