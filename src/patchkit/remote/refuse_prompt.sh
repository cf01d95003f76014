#!/bin/sh
# An SSH_ASKPASS program that stops the ssh which wants to prompt.
# Merely failing would make ssh send an empty password, which counts as a failed login.
[ "$SSH_ASKPASS_PROMPT" = none ] || kill "$PPID"
