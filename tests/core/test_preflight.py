import sys

import pytest

from forkenv import RequirementError, from_config
from forkenv.plumbing.errors import BrokenPlugin, DuplicatePlugin, MissingExtra, UnknownPlugin
from support import command, write


def manifest_for(tmp_path, driver):
    return write(tmp_path / "task.toml", f'environment.driver = "{driver}"')


def test_the_four_ways_in_which_a_driver_is_not_there(tmp_path, install):
    install(
        """
        [forkenv.drivers]
        heavy = heavy_plugin:Driver [turbo]
        broken = broken_plugin:Driver
        quitter = quitting_plugin:Driver
        twin = heavy_plugin:One
        """,
        heavy_plugin="import turbo_library",
        broken_plugin="import a_typo",
        quitting_plugin="raise SystemExit(4)",
    )
    install("[forkenv.drivers]\ntwin = heavy_plugin:Two")
    for driver, error, message in [
        ("memory-structure", UnknownPlugin, 'Did you mean "memory-structured"'),
        ("heavy", MissingExtra, r'needs turbo_library.*pip install "stranger0\[turbo\]"'),
        ("broken", BrokenPlugin, "fails to load: ModuleNotFoundError: No module named 'a_typo'"),
        ("quitter", BrokenPlugin, "SystemExit"),
        ("twin", DuplicatePlugin, "stranger0 .* and stranger1"),
    ]:
        with pytest.raises(error, match=f"task.toml: environment.driver: .*{message}"):
            from_config(manifest_for(tmp_path, driver))


def test_one_plugin_never_imports_another(tmp_path, install):
    install("[forkenv.drivers]\nbystander = bystander_plugin:Driver", bystander_plugin="")
    from_config(manifest_for(tmp_path, "memory-structured")).close()
    assert "bystander_plugin" not in sys.modules


@pytest.mark.slow
def test_the_listings_survive_a_plugin_that_kills_python(install):
    install("[forkenv.drivers]\nbomb = bomb_plugin:Driver", bomb_plugin="import os; os.abort()")
    listing, doctor = command("integrate", "list"), command("forkenv", "doctor")
    rows = {line.split()[0]: line for line in listing.stdout.splitlines() if line}
    assert "broken" in rows["bomb"]
    assert "snapshot_restore" in rows["memory-structured"]
    assert (listing.returncode, doctor.returncode) == (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"task": {"required_capabilities": ["html_observation"]}},
            'capabilities: .* no "html_observation".\nDrivers that have it: memory-browser',
        ),
        ({"environment": {"observe": ["html"]}}, 'environment.observe: .* no "html_observation"'),
        ({"environment": {"observe": ["txet"]}}, 'Did you mean "text"'),
        (
            {"environment": {"restore": "native"}, "options": {"native": False}},
            'environment.restore: .* no "snapshot_restore"',
        ),
        ({"task": {"setup": [{"run": "true"}]}}, r'task.setup\[0\]: .* no "shell"'),
        ({"task": {"verify": [{"type": "file", "path": "a"}]}}, r'task.verify\[0\]: .* no "shell"'),
        ({"environment": {"state_commands": {"a": "ls"}}}, 'state_commands: .* no "shell"'),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_unmet_requirement_is_refused_before_anything_starts(make, tmp_path, settings, message):
    with pytest.raises(RequirementError, match=message):
        make(**settings)
    assert not (tmp_path / "runs").exists()


def test_a_plugin_may_add_a_capability(tmp_path, install):
    install(
        "[forkenv.capabilities]\nsmell = nose:SMELL\n[forkenv.drivers]\nnose = nose:Nose",
        nose="""
        from forkenv import Capability, hookimpl
        SMELL = Capability(lambda world: None, hooks=("observe",), modalities=("odour",))
        class Nose:
            @hookimpl
            def capabilities(self): return {"smell"}
            @hookimpl
            def reset(self): pass
            @hookimpl
            def observe(self): return {"odour": "roses"}
            @hookimpl
            def act(self): pass
        """,
    )
    with from_config(manifest_for(tmp_path, "nose")) as env:
        assert env.reset() == {"odour": "roses"}
