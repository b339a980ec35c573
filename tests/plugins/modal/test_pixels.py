import numpy as np
from hypothesis import given, settings, strategies as st

from forkenv.kit import pack, unpack
from forkenv_modal.pixels import Receiver, Sender, Update

WIDTH, HEIGHT = 200, 150
patches = st.tuples(*(st.integers(0, n - 1) for n in (WIDTH, HEIGHT, WIDTH, HEIGHT, 1 << 24)))


def carry(sender, receiver, screen):
    """As if a program had repainted the whole screen."""
    size = screen.shape[::-1]
    reply = sender.update(size, [((0, 0, *size), memoryview(screen.tobytes()))])
    receiver.apply(Update(*unpack(pack(reply))))
    as_rgb = screen.view(np.uint8).reshape(*screen.shape, 4)[..., 2::-1]
    assert np.array_equal(receiver.frame().image(), as_rgb)
    return reply.regions


@settings(deadline=None, max_examples=50, database=None)
@given(st.lists(st.lists(patches, max_size=4), max_size=4))
def test_the_receiver_always_has_the_senders_screen(steps):
    ends, screen = (Sender(), Receiver()), np.zeros((HEIGHT, WIDTH), np.uint32)
    for step in steps:
        for x, y, width, height, colour in step:
            screen[y : y + height + 1, x : x + width + 1] = colour
        carry(*ends, screen)


def test_of_a_repainted_screen_only_what_differs_is_sent():
    ends, screen = (Sender(), Receiver()), np.full((HEIGHT, WIDTH), 7, np.uint32)
    carry(*ends, screen)
    assert carry(*ends, screen) == []
    screen[10:12, 5:8] = screen[100, 190] = 9
    assert carry(*ends, screen) == [(5, 10, 3, 2), (190, 100, 1, 1)]


def test_a_resized_screen_starts_afresh():
    ends = Sender(), Receiver()
    carry(*ends, np.full((HEIGHT, WIDTH), 7, np.uint32))
    carry(*ends, np.full((WIDTH, HEIGHT), 7, np.uint32))
