"""Serve on an address that is not loopback, and print what each kind of caller gets. `test_web_guards.py` runs it."""

import json
import subprocess
import sys

from serving import client_of, eventually

if __name__ == "__main__":
    arguments = [sys.executable, "-m", "spirula", "serve", "images", "--no-details", "--host", "192.0.2.1"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            base, _, token = address.partition("?token=")
            bearer = {"Authorization": f"Bearer {token}"}
            with client_of(base) as client:
                eventually(lambda: client.get("api/info", headers=bearer).json()["workbench"]["ready"])

                def write(label, headers):
                    return client.post("api/labels", json={"labels": {"a.png": label}}, headers=headers)

                responses = {
                    "no token": client.get("api/info"),
                    "wrong token": client.get("api/info", headers={"Authorization": f"Bearer {token[::-1]}"}),
                    "write": write("oak", bearer),
                    "write without": write("ash", {}),
                    "other site": write("elm", bearer | {"Origin": "http://other.example"}),
                    "cookie": client.get(address, follow_redirects=True),
                }
        finally:
            server.terminate()
    statuses = {name: response.status_code for name, response in responses.items()}
    print(json.dumps(statuses | {"address": address, "token length": len(token)}))
