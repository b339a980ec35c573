"""How each action is carried out: gaits, postures and jumps.

Trained policies do the walking, trotting and turning. They take only a velocity, so our feedback
steers them, and a script then stands still. Postures and go1's other gaits are planned foot by
foot. go1 crosses any edge that way, since its policy is blind. Only joint targets and gains are
set, within the motors' torque limits.
"""
