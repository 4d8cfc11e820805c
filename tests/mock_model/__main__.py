"""Serves a scripted model on loopback for as long as a command runs, and exits as that command does."""

import argparse
import json
import subprocess
import sys
import threading
from pathlib import Path

from script import Script
from server import Server

parser = argparse.ArgumentParser(prog="mock_model", description=__doc__)
parser.add_argument("--script", type=Path, required=True, help="what the model does; script.py gives the format")
parser.add_argument("--log", type=Path, required=True, help="gains a line of JSON for each request")
parser.add_argument("--visits", type=Path, required=True, help="gains the target and headers of every HTTP request")
parser.add_argument("--certificates", type=Path, required=True, help="holds ca.pem, server.pem and server.key, for TLS")
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--key", required=True, help="the one API key that is accepted")
parser.add_argument("command", nargs="+")
args = parser.parse_args()

with args.log.open("a") as log, args.visits.open("a") as visits:
    server = Server(args.port, args.key, Script(json.loads(args.script.read_text())), log, visits, args.certificates)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.exit(subprocess.call(args.command))
