"""In a peer's own Python: takes tasks on stdin, a JSON line each, and runs each in a thread."""

import json
import os
import sys
import threading
import traceback

_ANSWERS = os.dup(1)
os.dup2(2, 1)  # the peers print banners and progress


def serve(work):
    def run(key, **order):
        try:
            work(**order)
            _answer(key, None)
        except Exception:  # noqa: BLE001 - the benchmark reports it
            _answer(key, traceback.format_exc()[-3000:])

    _answer("ready", None)
    for line in sys.stdin:
        threading.Thread(target=run, kwargs=json.loads(line), daemon=True).start()


def _answer(key, error):
    os.write(_ANSWERS, json.dumps({key: error}).encode() + b"\n")
