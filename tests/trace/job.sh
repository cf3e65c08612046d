#!/bin/bash
# Usage: job.sh NAME SECONDS NODE...
# Stands in for one task of the trace: holds its devices for a while, then appends what it saw to ./records.
set -eu
started=$EPOCHREALTIME
name=$1 seconds=$2
shift 2

# Before and after, since the devices' last holders end and other jobs start in between.
opened_first=$(can-open "$@")
sleep "$seconds"
opened_last=$(can-open "$@")

echo "$name;$started;$EPOCHREALTIME;$ALLOT_DEVICES;$opened_first;$opened_last" >>records
