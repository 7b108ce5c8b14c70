"""The device-independent part of training: the objective, the schedule, the epoch loop and checkpoints."""
