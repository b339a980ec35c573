"""How many of the MiniWoB++ pages reset deterministically, and how many resume `verified`.

Each page is reset with one seed and given five actions by the core's random agent (fewer if one of
them ends the episode). The draws differ from page to page, and are of the kinds that act on the
page: not tabs or history. Screen, HTML, text, outline and tabs are observed. The recorded run is
resumed at its last step in a second browser, with nothing declared volatile. That browser then
restores step 0, a reset with the same seed: state, pixels and texts must equal the first's.
Every page that fails either test is listed with the cause.

    python tests/benchmarks/bench_miniwob.py [--seed N] [PAGE ...]
"""

import argparse
import contextlib
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from forkenv_miniwob.pages import page_names

from forkenv import ForkenvError, from_config, load_run, play
from support.bench import Report

MANIFEST = """
[environment]
driver = "miniwob"
observe = ["screen", "html", "text", "accessibility", "structured"]
options = {{ page = "{page}" }}

[agent]
type = "random"
steps = 5
seed = {agent_seed}
types = ["click", "click_element", "drag", "fill", "hover", "key", "scroll", "type"]
"""


def cause_of(error):
    return str(error).partition("\n")[0]


def try_page(page, seed, folder):
    """(Why it did not reset alike, why it did not resume, steps played); None for no fault."""
    manifest = folder / f"{page}.toml"
    manifest.write_text(MANIFEST.format(page=page, agent_seed=page_names().index(page)))
    reset_fault = resume_fault = None
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(from_config(manifest, out=folder / page))
        first.reset(seed)
        start = first.checkpoint()
        steps = play(first).steps
        first.close()
        try:
            second, _ = load_run(first.run_dir).resume(record=False)
            stack.enter_context(second)
            resume_fault = None if second.proof.level == "verified" else str(second.proof)
        except ForkenvError as error:
            resume_fault = cause_of(error)
            second = stack.enter_context(from_config(manifest, record=False))
        try:
            second.restore(start)
        except ForkenvError as error:
            reset_fault = cause_of(error)
    return reset_fault, resume_fault, steps


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("pages", nargs="*", default=page_names())
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    pages = arguments.pages
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda page: try_page(page, arguments.seed, Path(folder)), pages))
    resets, resumes, steps = zip(*found, strict=True)
    report = Report(f"MiniWoB++, {len(pages)} pages, seed {arguments.seed}")
    report.add("pages that reset deterministically", resets.count(None))
    report.add(
        "pages that resume verified",
        resumes.count(None),
        f"{steps.count(5)} played all five actions; a random action ended the others sooner",
        at_least=120 if len(pages) == 130 else None,
    )
    report.print()
    for page, (reset_fault, resume_fault, _) in zip(pages, found, strict=True):
        for what, fault in (("reset", reset_fault), ("resume", resume_fault)):
            if fault:
                print(f"{page}: {what}: {fault}")


if __name__ == "__main__":
    main()
