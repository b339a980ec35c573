"""The settling rule, on a clock and a desktop that follow a script."""

import pytest

from forkenv.guest import settling
from forkenv.kit import Painted, Settler, Work

SIZE = 200, 100
LETTER, BAR, BLOCK = (0, 0, 60, 16), (70, 0, 1, 16), (80, 0, 8, 16)


class Desktop:
    """It paints each (time, box, shade) when that time comes, and works until `busy_until`."""

    def __init__(self):
        self.now, self.paints, self.busy_until = 0.0, [], 0.0
        self.settler = Settler(self.painted, self.work, quiet_s=0.04, clock=self.monotonic)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def painted(self):
        due = [paint for paint in self.paints if paint[0] <= self.now]
        self.paints = self.paints[len(due) :]
        return Painted(SIZE, [(box, bytes([shade]) * box[2] * box[3]) for _, box, shade in due], 1)

    def work(self):
        return Work("program", 0.02) if self.now < self.busy_until else Work(None, 0)

    def step(self, patient=False):
        self.settler.note_input()
        started = self.now
        return self.settler.settle(10, patient).how, self.now - started


@pytest.fixture
def desktop(monkeypatch):
    monkeypatch.setattr(settling, "time", desktop := Desktop())
    return desktop


def flashing(box, period_s):
    return [(n * period_s, box, n % 2) for n in range(1, int(100 / period_s))]


def test_a_step_outlasts_a_timer_and_the_work_and_the_timer_after_it(desktop):
    desktop.paints = [(0.25, LETTER, 1), (3.25, LETTER, 2)]
    desktop.busy_until = 3
    assert desktop.step() == ("quiet", pytest.approx(3.55, abs=0.05))


@pytest.mark.parametrize("caret", [BAR, BLOCK])
def test_a_caret_is_no_change(desktop, caret):
    desktop.paints = flashing(caret, 0.1)
    assert desktop.step() == ("quiet", pytest.approx(0.36, abs=0.07))


def test_painting_the_same_pixels_again_is_no_change(desktop):
    desktop.paints = [(n / 10, LETTER, 0) for n in range(100)]
    assert desktop.step() == ("quiet", pytest.approx(0.3, abs=0.05))


def test_a_thin_progress_bar_is_no_caret(desktop):
    desktop.paints = [(n / 10, (n, 0, 1, 16), 1) for n in range(1, 31)]
    assert desktop.step() == ("quiet", pytest.approx(3.2, abs=0.15))


def test_an_endless_animation_times_out_once_and_is_then_assumed(desktop):
    desktop.paints = flashing(LETTER, 0.1)
    assert desktop.step() == ("timed out", pytest.approx(10, abs=0.05))
    assert desktop.step() == ("assumed", pytest.approx(1, abs=0.05))


def test_long_work_that_timed_out_is_still_waited_for_before_a_verifier(desktop):
    desktop.busy_until = 30
    assert desktop.step()[0] == "timed out"
    assert desktop.settler.settle(50, patient=True).how == "quiet"


def test_a_desktop_that_gets_a_fifth_of_a_processor_gets_five_times_as_long(desktop):
    desktop.settler = Settler(desktop.painted, desktop.work, 0.04, clock=lambda: desktop.now / 5)
    desktop.busy_until = 30
    assert desktop.step() == ("quiet", pytest.approx(30.3, abs=0.05))


def test_a_clock_with_seconds_lets_a_step_settle_but_not_a_patient_one(desktop):
    desktop.paints = flashing(LETTER, 1)
    assert (desktop.step()[0], desktop.step(patient=True)[0]) == ("quiet", "assumed")
