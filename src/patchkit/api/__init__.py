"""The library: a function for each command, which returns a typed result and prints nothing.

A command's module has its name. The others are steps that commands take:

    choosing patches    patches (by name or path), recorded (among those applied), lost
    before a change     loading, relations, planning, leftovers
    several machines    hosts, agreement
    the rest            matrix_cell, next_steps, outcomes
"""
