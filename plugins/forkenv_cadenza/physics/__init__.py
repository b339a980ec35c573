"""The robot and its world in MuJoCo, and the trained policies that drive its joints."""
