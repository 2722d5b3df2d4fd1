"""Sixteen clients at once against `spirula serve`: errors, speed, and the server's memory round by round."""

from measuring import picture, row

# isort: split
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import httpx
import psutil

CLIENTS, ROUNDS, REPEATS = 16, 6, 8
UPLOAD = cv2.imencode(".jpg", picture(480, 640, True))[1].tobytes()


def visit(address):
    with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
        calls = [client.post(f"api/{name}", content=UPLOAD) for name in ["search", "classify"] * REPEATS + ["map"]]
        calls += [client.get(f"api/image?id={number + 1}") for number in range(REPEATS)]
    return [response.status_code for response in calls]


if __name__ == "__main__":
    command = [sys.executable, "-m", "spirula", "serve", "--port", "0"]
    with tempfile.TemporaryDirectory() as empty, subprocess.Popen(command, cwd=empty, stdout=-1, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            row("requests", "errors", "requests a second", "server's MB")
            for _ in range(ROUNDS):
                started = time.perf_counter()
                with ThreadPoolExecutor(CLIENTS) as pool:
                    codes = [code for visitor in pool.map(visit, [url] * CLIENTS) for code in visitor]
                rate, memory = (
                    len(codes) / (time.perf_counter() - started),
                    psutil.Process(server.pid).memory_info().rss,
                )
                row(len(codes), len(codes) - codes.count(200), rate, memory / 1e6)
        finally:
            server.terminate()
