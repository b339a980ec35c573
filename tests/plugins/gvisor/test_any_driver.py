"""A driver that only resets, observes and acts gets checkpoints and forks from its machine."""

import json
import shutil

import pytest
import zstandard

from forkenv import (
    Checkpoint,
    RequirementError,
    RestoreDiverged,
    SetupError,
    from_config,
    load_run,
    play,
)
from support import EXAMPLES, command, write
from support.sandboxes import DRAW, box, box_manifest, proofs_of_every_step, words

pytestmark = pytest.mark.slow


def test_a_moved_run_resumes_at_every_step_in_a_new_process_without_the_cache(tmp_path):
    ran = command("forkenv", "run", box_manifest(tmp_path), "--out", "first")
    assert ran.returncode == 0, ran.stderr
    shutil.rmtree(tmp_path / "cache")
    run = load_run(shutil.copytree(tmp_path / "first", tmp_path / "moved"))
    shutil.rmtree(tmp_path / "first")
    assert (run.problems(), proofs_of_every_step(run.path)) == ([], ["verified"] * 3)
    resumed = json.loads(command("forkenv", "resume", "moved", "--step", 1, "--json").stdout)
    assert (resumed["proof"]["level"], resumed["passed"]) == ("verified", True)


def test_forks_keep_the_children_go_their_own_ways_and_outlive_their_parent(tmp_path):
    with box(tmp_path) as env:
        env.reset(0)
        env.step(DRAW)
        before, forks = words(env), env.fork(3)
    shutil.rmtree(tmp_path / "runs")
    drawn = set()
    for fork in forks:
        with fork:
            fork.step(DRAW)
            assert (fork.proof.level, words(fork)[:-1]) == ("verified", before)
            assert words(fork)[-1].startswith("2:"), "the helper has lost its count"
            drawn.add(words(fork)[-1])
        assert load_run(fork.run_dir).problems() == []
    assert len(drawn) == 3


def test_a_saved_checkpoint_and_an_evaluation_undo_what_came_after(tmp_path):
    spoiling = '[[task.verify]]\ntype = "command"\nrun = "touch spoiled"'
    with box(tmp_path, spoiling, record=False) as env:
        env.reset(0)
        env.step([DRAW, DRAW])
        assert env.evaluate().passed
        assert env.world.execute("ls").stdout == ""
        before, folder = words(env), env.checkpoint().save(tmp_path / "point")
        env.step(DRAW)
        env.restore(Checkpoint.load(folder))
        assert (env.proof.level, words(env)) == ("verified", before)


def test_a_reset_is_a_restore_until_what_shapes_the_start_changes(tmp_path):
    def start(text, **machine):
        setup = {"setup": [{"run": f"echo {text} > made", "cache": True}]}
        with box(tmp_path, task=setup, machine=machine, record=False) as env:
            env.reset(0)
            assert env.world.read_file("made") == f"{text}\n".encode()
            return words(env)

    first = start("a")
    assert start("a") == first
    assert first not in (start("b"), start("a", cache_start=False))


@pytest.mark.parametrize("cache_start", [True, False])
def test_no_timer_is_pending_in_the_start_state(tmp_path, cache_start):
    with box(tmp_path, options={"timer": True}, machine={"cache_start": cache_start}) as env:
        env.reset(0)
        assert words(env)[1:] == ["rang"]


def test_processes_that_have_ended_add_nothing_to_a_save(tmp_path):
    with box(tmp_path) as env:
        env.reset(0)
        env.world.execute("for _ in $(seq 100); do cat /proc/self/stat; done")
        env.step(DRAW)
    kernels = sorted(env.run_dir.glob("checkpoints/*/checkpoint.img.zst"))
    before, after = (zstandard.frame_content_size(kernel.read_bytes()) for kernel in kernels)
    assert after < 1.5 * before


def test_a_large_transfer_fits_the_tcp_window_before_and_after_a_restore(tmp_path):
    send_unread = """if True:
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        receiver = socket.create_connection(server.getsockname())
        sender = server.accept()[0]
        sender.settimeout(20)
        sender.sendall(bytes(16 << 20))
        print("sent")"""
    with box(tmp_path) as env:
        env.reset(0)
        env.world.write_file("send.py", send_unread.encode())
        point = env.checkpoint()
        for _ in range(2):
            ran = env.world.execute("/usr/bin/python3 send.py")
            assert ran.stdout == "sent\n", ran.stderr
            env.restore(point)


def test_set_up_interventions_and_verifiers_reach_in_from_outside(tmp_path):
    write(tmp_path / "given/note.txt", "copied")
    write(tmp_path / "outside.py", "def greet(world): world.write_file('greeting', b'hello')")
    more = """
        [[task.setup]]
        copy = "given"
        to = "given"

        [[task.setup]]
        python = "outside:greet"

        [[task.verify]]
        type = "command"
        run = "cat given/note.txt greeting planted"
        equals = "copiedhelloplanted"

        [[conditions.treated]]
        type = "add_setup"
        run = "echo planted > planted"

        [[conditions.treated]]
        type = "set_field"
        path = "words.0"
        value = "false"
    """
    with box(tmp_path, more, condition="treated") as env:
        assert play(env).passed
    step = load_run(env.run_dir).steps[1]
    assert step.shown["structured"]["words"][0] == "false" != step.state["words"][0]


def test_a_set_up_that_fails_is_an_error_and_is_not_cached(tmp_path):
    with box(tmp_path, task={"setup": [{"run": "echo no >&2; exit 4"}]}) as env:
        for _ in range(2):
            with pytest.raises(SetupError, match="exit status 4: no"):
                env.reset(0)


def test_an_in_memory_driver_sends_its_screens_out():
    overrides = {"environment": {"machine": "gvisor"}}
    runs = []
    for where in (None, overrides):
        with from_config(EXAMPLES / "memory/notes.toml", overrides=where) as env:
            assert play(env).passed
        runs.append(load_run(env.run_dir))
    for outside, inside in zip(runs[0].steps, runs[1].steps, strict=True):
        assert outside.observation["screen"]["image"] == inside.observation["screen"]["image"]
        assert outside.state == inside.state


def test_it_passes_the_check(tmp_path):
    ran = command("integrate", "check", box_manifest(tmp_path), "--restore-points", "1")
    assert ran.returncode == 0, ran.stdout
    assert "need not be deterministic" in ran.stdout


def test_a_batch_plays_in_sandboxes(tmp_path):
    ran = command("forkenv", "batch", box_manifest(tmp_path), "--seeds", 3, "--out", "batch")
    assert ran.returncode == 0, ran.stderr
    runs = [load_run(header.parent) for header in tmp_path.glob("batch/**/run.json")]
    assert [(run.result.passed, run.problems()) for run in runs] == [(True, [])] * 3


def test_a_replay_that_diverges_suggests_the_machine(tmp_path):
    local = {"environment": {"machine": "local", "restore": "replay"}}
    with from_config(box_manifest(tmp_path), overrides=local) as env:
        play(env)
    with pytest.raises(RestoreDiverged, match='machine = "gvisor"'):
        load_run(env.run_dir).resume(1)


@pytest.mark.parametrize(
    ("environment", "reason"),
    [
        ({"driver": "playwright", "options": {"url": "https://example.test"}}, "no network"),
        ({"driver": "qemu"}, "a VM is a machine of its own"),
        ({"machine": {"type": "gvisor", "image": "absent"}}, 'no image "absent"'),
        ({"machine": {"type": "gvisor", "runsc": "true"}}, "needs runsc 20240729 or later"),
    ],
)
def test_what_cannot_work_there_is_refused_in_the_preflight(tmp_path, environment, reason):
    overrides = {"environment": environment, "task": {"actions": [], "verify": []}}
    with pytest.raises(RequirementError, match=reason):
        from_config(box_manifest(tmp_path), overrides=overrides)


def test_the_drivers_object_is_out_of_reach(tmp_path):
    with box(tmp_path) as env:
        env.reset(0)
        with pytest.raises(RequirementError, match="lives inside the sandbox"):
            env.world.driver.words.clear()


def test_what_a_driver_imports_goes_in_with_it_and_no_other_neighbour(tmp_path):
    manifest = box_manifest(tmp_path)
    for name in ("constant", "late", "unrelated"):
        write(tmp_path / f"{name}.py", "VALUE = 1")
    with (tmp_path / "box_driver.py").open("a") as driver:
        driver.write('\n__import__("const" + "ant")\n"""\nimport unrelated\n"""\n')
    machine = {"type": "gvisor", "modules": ["late"]}
    with from_config(manifest, overrides={"environment": {"machine": machine}}) as env:
        env.reset(0)
        found = env.world.execute(f"cd {tmp_path}; ls *.py").stdout.split()
    assert found == ["box_driver.py", "constant.py", "late.py"]
