#!/usr/bin/env bash
# One step of `git bisect run` in an ONNX Runtime checkout. See docs/investigate.md.
#
#   bisect_commit.sh appeared|fixed SCENARIO BUILD_COMMAND [ORTDIFF_OPTION...]
#
# BUILD_COMMAND runs in a shell, and must leave one wheel in the empty folder "$WHEEL_DIR".
set -u
SKIP=125 ABORT=255

if [ $# -lt 3 ] || { [ "$1" != appeared ] && [ "$1" != fixed ]; }; then
  echo "usage: $0 appeared|fixed SCENARIO BUILD_COMMAND [ORTDIFF_OPTION...]" >&2
  exit $ABORT
fi
seeking=$1 scenario=$2 build=$3
shift 3

WHEEL_DIR=$(mktemp -d) || exit $ABORT
export WHEEL_DIR
trap 'rm -rf "$WHEEL_DIR"' EXIT
bash -c "$build" || exit $SKIP

"${ORTDIFF:-ortdiff}" run "$scenario" --versions "$WHEEL_DIR"/*.whl --fail-on leak "$@"
case "$seeking:$?" in
  appeared:0 | fixed:1) exit 0 ;;  # as it was before the change
  appeared:1 | fixed:0) exit 1 ;;
  *:125) exit $SKIP ;;
  *) exit $ABORT ;;  # git would take 2, a mistake in the command, for a verdict on the commit
esac
