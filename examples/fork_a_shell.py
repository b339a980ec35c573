"""Fork a real shell in a gVisor sandbox, with its files, its variables and a running job."""

import time
from pathlib import Path

from forkenv import from_config
from forkenv_viewer import write_page

OUT = Path("runs", time.strftime("fork-%Y%m%d-%H%M%S"))
LOOK = 'echo "ticket $ticket; $(jobs -r | wc -l) job running; total $(sh total.sh numbers)"'
FORKS = {
    "mends the script": "sed -i 's/sum = /sum += /' total.sh",
    "empties it, and kills the job": ": > total.sh; kill $!; wait",
}


def run(env, command):
    observation, *_ = env.step({"type": "run", "command": command})
    print(f"  $ {command}")
    if observation["text"]:
        print(f"  {observation['text'].rstrip()}")


with from_config(Path(__file__).parent / "shell", out=OUT) as env:
    print(f"Task: {env.instruction}\n\nThe original draws a random ticket, and starts a job:")
    env.reset(0)
    run(env, "ticket=$RANDOM; seq 4 > numbers; sleep 600 &")
    run(env, LOOK)
    for (what, command), fork in zip(FORKS.items(), env.fork(len(FORKS)), strict=True):
        with fork:
            print(f"\nA fork ({fork.proof.level}) {what}:")
            run(fork, command)
            run(fork, LOOK)
            print(f"  It {'passes' if fork.finish().passed else 'fails'}.")
    print("\nThe original is untouched:")
    run(env, LOOK)

print(f"\nSee all three runs in {write_page(OUT)}")
print(f"Get a fork of your own with: .venv/bin/forkenv open {OUT}")
