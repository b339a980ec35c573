def verify_guests(traj, env_info, task_info):
    guests = env_info["exec_capture"]("cat /home/ga/Documents/guests.txt").split()
    return {"passed": guests == ["Ada", "Grace", "Linus"], "feedback": f"the list is {guests}"}
