"""The `gym_anything` verifier: `post_task`, and then whatever a task's `success` names."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

import attrs
from PIL import Image

from forkenv import Ending, InputError, Verdict, Verifier, VerifierError, World
from forkenv.kit import Scratch, load_plugin, structure
from forkenv_gym_anything.checklist import checklist_judge
from forkenv_gym_anything.helpers import COMMAND_TIMEOUT_S, Helpers, trajectory, without_own_profile
from forkenv_gym_anything.program import Program
from forkenv_gym_anything.specs import Table, TaskSpec, known_part
from forkenv_gym_anything.vision_model import VisionModel

_MODES = ("program", "image_match", "multi", "vlm_checklist")
_CANNOT_RUN = (126, 127)
_EPISODE_PICTURE = r"final\.png|post_verification\.png|frame_\d{5}\.png"
_NO_MODEL_YET = VisionModel("", "", "", attempts=1, timeout_s=1)


@attrs.frozen
class GymAnythingVerifier(Verifier):
    """Judges as a Gym Anything task says. That task format writes this table for you."""

    task_dir: str
    env_id: str
    task_spec: Table
    mode: str
    uncompared: ClassVar[Literal["verdict"]] = "verdict"

    def problems(self) -> Iterator[str]:
        """All that keeps it from judging."""
        if self.mode not in _MODES:
            yield f'the mode is "{self.mode}", and must be one of {", ".join(_MODES)}'
            return
        try:
            judged_by = self._judged_by()
            if judged_by == "image_match":
                self._image_match().preflight(lambda hook: True)
            elif judged_by == "vlm_checklist":
                self._judge(_NO_MODEL_YET)
            elif self._program and self._program.mentions("query_vlm"):
                load_plugin("verifiers", "judge")  # Its extra brings the model's client.
        except VerifierError as error:
            yield f"{self._task.success.program}: {error}"
        except (InputError, ValueError) as error:
            yield f'the mode is "{self.mode}": {error}'

    def why_it_asks_a_model(self) -> str | None:
        if self._judged_by() == "vlm_checklist":
            because = ", since the verifier is a stub that always passes" if self._program else ""
            return f"to judge by {self._checklist.name}{because}"
        if self._program and self._program.mentions("query_vlm"):
            return "which the verifier asks"
        return None

    def missing_libraries(self) -> list[str]:
        if not self._program or self._judged_by() != "program":
            return []
        return self._program.missing_libraries(self._task_info(self._task.metadata))

    def reads_earlier_steps(self) -> bool:
        return True

    def read(self, ending: Ending) -> Verdict:
        try:
            note = self._run_post_task(ending.world.as_agent)
        except TimeoutError:
            return Verdict(False, detail=f"post_task did not end within {COMMAND_TIMEOUT_S} s")
        scratch = Scratch()
        try:
            verdict = self._verdict(ending, scratch.path)
        finally:
            scratch.remove()
        return _remarking(verdict, note)

    def _judged_by(self) -> str:
        if self._program:
            if not self._program.is_stub(self._task_info(self._task.metadata)):
                return "program"
            if not self._checklist.is_file():
                raise VerifierError(
                    "it is a stub, which passes an agent that did nothing, and there is no"
                    f" {self._checklist.name} beside it to judge by"
                )
            return "vlm_checklist"
        if self.mode == "program":
            raise ValueError("spec names no program")
        return "image_match" if self.mode == "multi" else self.mode

    def _verdict(self, ending: Ending, folder: Path) -> Verdict:
        judged_by, program = self._judged_by(), self._program
        if judged_by == "image_match":
            return self._compare_pictures(ending, folder)
        if program and judged_by == "program":
            return self._run(program, ending, folder)
        stub = (
            f"judged by {self._checklist.name}, since {program.reference} is a stub"
            if program
            else ""
        )
        return _remarking(self._judge(VisionModel.required()).read(ending), stub)

    def _compare_pictures(self, ending: Ending, folder: Path) -> Verdict:
        def compare(file: Path) -> Verdict:
            with Image.open(file) as picture:
                verdict: Verdict = self._image_match().compare(picture)
            return verdict

        first = trajectory(ending, folder)["first_frame"]
        verdict = compare(folder / self._observed)
        if verdict.passed and first and compare(first).passed:
            raise VerifierError(
                "the first screen matches the target too, so image_match cannot tell work from"
                " none. Raise the task's ssim_gt."
            )
        return verdict

    def _run(self, program: Program, ending: Ending, folder: Path) -> Verdict:
        helpers = Helpers(ending.world.as_agent)
        env_info = {"env_id": self.env_id, "episode_dir": str(folder)}
        task_info = self._task_info(ending.world.task.metadata)
        try:
            outcome = program.run(
                helpers.by_name(), trajectory(ending, folder), env_info, task_info
            )
        except VerifierError as error:
            if helpers.unmet and str(helpers.unmet[-1]) in str(error):
                raise helpers.unmet[-1] from None  # It died of what the agent left undone.
            raise
        finally:
            if helpers.failures:
                raise helpers.failures[0]
        provided = ending.world.manifest["environment"].get("provides", ())
        if outcome["missing"] and "verifier_libraries" not in provided:
            raise VerifierError(
                f"this computer lacks {', '.join(outcome['missing'])}. If it can do without, add"
                ' "verifier_libraries" to environment.provides.'
            )
        score = min(max(outcome["percent"], 0), 100) / 100
        return Verdict(outcome["passed"], score, "; ".join(outcome["remarks"]))

    def _task_info(self, metadata: Mapping[str, Any]) -> Table:
        return {
            "task_id": self.task_spec.get("id"),
            "metadata": metadata,
            "task_spec": self.task_spec,
        }

    def _run_post_task(self, world: World) -> str:
        """Its failure is only noted, since exporting work that was never done may well fail."""
        task = self._task
        if not task.hooks.post_task:
            return ""
        ran = world.execute(without_own_profile(task.hooks.post_task), COMMAND_TIMEOUT_S)
        if ran.returncode in _CANNOT_RUN:
            raise VerifierError(f"post_task could not run: {ran.failure()}")
        time.sleep(task.wait_after_post_task_s)
        world.settle()
        return f"post_task ended with {ran.failure()}" if ran.returncode else ""

    def _judge(self, model: VisionModel) -> Verifier:
        return checklist_judge(self._checklist, self._task.success.settings("vlm_checklist"), model)

    def _image_match(self) -> Any:
        spec = self._task.success.settings("image_match")
        if not isinstance(spec.get("target"), str):
            raise ValueError("spec names no target picture")
        if not re.fullmatch(_EPISODE_PICTURE, self._observed):
            raise ValueError(f"observed must be final.png or a frame, and is {self._observed!r}")
        metric = structure(spec.get("metric", {}), Table)
        pass_mark = metric.get("ssim_gt", spec.get("ssim_gt", 0.95))
        fields = {
            "target": Path(self.task_dir, spec["target"]),
            "pass_mark": pass_mark,
            "score_by": "average",
        }
        return structure(fields, load_plugin("verifiers", "image_match"))

    @property
    def _task(self) -> TaskSpec:
        return known_part(self.task_spec, TaskSpec)

    @property
    def _program(self) -> Program | None:
        reference = self._task.success.program
        if reference is None or self.mode not in ("program", "multi"):
            return None
        return Program(reference, Path(self.task_dir), Path(self.task_dir).parents[1])

    @property
    def _checklist(self) -> Path:
        spec = self._task.success.settings("vlm_checklist")
        name = spec.get("checklist") or spec.get("checklist_path") or "vlm_checklist.json"
        return Path(self.task_dir, str(name))

    @property
    def _observed(self) -> str:
        return str(self._task.success.settings("image_match").get("observed") or "final.png")


def _remarking(verdict: Verdict, remark: str) -> Verdict:
    return attrs.evolve(verdict, detail="; ".join(filter(None, (verdict.detail, remark))))
