"""The verifier of lock.toml. Its partial credit is what guides a search."""

CODE = {"a": 3, "b": 1, "c": 4, "d": 1, "e": 5, "f": 2}


def share_of_dials_right(world):
    dials = world.state()["dials"]
    return sum(dials[name] == position for name, position in CODE.items()) / len(CODE)
