import tempfile
from pathlib import Path


def verify_sorted(traj, env_info, task_info):
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "result.txt")
        try:
            env_info["copy_from_env"]("/tmp/result.txt", copy)
        except FileNotFoundError:
            return {"passed": False, "score": 0, "feedback": "the list is gone"}
        names = copy.read_text().split()
    guests = task_info["metadata"]["guests"]
    is_sorted = names == sorted(names) and set(names) == set(guests)
    has_each_once = sorted(names) == guests
    score = 50 * is_sorted + 50 * has_each_once
    return {"passed": score == 100, "score": score, "feedback": f"the list is {names}"}
