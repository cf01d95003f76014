"""More faults: in a second patch, at every `stat`, and in the recovery from every kill."""

import pytest

from support.crashing import (
    COMMANDS,
    Scene,
    each_fault,
    each_fault_in_recovery,
    picture,
    real_signals,
)
from support.faults import FAULTS, Operations, in_child

each_command = pytest.mark.parametrize("command", [*COMMANDS, "stack"])


def test_every_fault_in_applying_a_second_patch(tmp_path):
    in_child(lambda: each_fault(Scene(tmp_path, "stack"), Operations(tmp_path), lambda _: FAULTS))


@each_command
def test_an_error_at_every_stat(tmp_path, command):
    def attempt():
        scene, operations = Scene(tmp_path, command), Operations(tmp_path, with_stat=True)
        operations.run(scene.command)
        faults = [["EIO"] if operation[0].endswith("stat") else [] for operation in operations.seen]
        scene.reset()
        return each_fault(scene, operations, faults.__getitem__)

    print(in_child(attempt))


@each_command
def test_a_fault_at_every_operation_of_every_recovery(tmp_path, command):
    def attempt():
        operations, scene = Operations(tmp_path), Scene(tmp_path, command)
        operations.run(scene.command)
        crashes = {}
        for number in range(len(operations.seen)):
            scene.reset()
            operations.run(scene.command, "kill", number)
            # Backups that differ only in how many there are get the same recovery.
            found = picture(scene.root).items()
            state = [(k, v[2]) for k, v in found if not ("/backups/" in k or "/saved/" in k)]
            crashes[frozenset((k, "journal" in k or value) for k, value in state)] = number
        return len(crashes), sum(
            each_fault_in_recovery(
                scene, operations, point, lambda n, point=point: [FAULTS[(n + point) % 5]]
            )
            for point in crashes.values()
        )

    print(in_child(attempt))


@each_command
def test_many_real_signals(tmp_path, command):
    print(in_child(lambda: real_signals(Scene(tmp_path, command), rounds=100)))
