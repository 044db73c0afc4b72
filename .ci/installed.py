"""Run the README's example and the service's demo on the installed copy of Reticent."""

import re
import subprocess
import sys
from pathlib import Path

import reticent as dp

CHECKOUT = Path(__file__).resolve().parents[1]


def run_the_example() -> None:
    readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")
    example = re.findall(r"^```python\n(.*?)^```$", readme, re.MULTILINE | re.DOTALL)[0]
    printed = subprocess.check_output([sys.executable, "-c", example], text=True)
    assert "Differentially private" in printed, printed


def ask_the_service() -> None:
    command = [Path(sys.executable).with_name("reticent"), "serve", "--demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, (_, token) = server.stdout.readline().strip(), server.stdout.readline().split()
            query = dp.connect(address, token=token).sql("SELECT COUNT(*) FROM staff", share=0.1)
            count = query.release().collect().item()
        finally:
            server.terminate()
    assert abs(count - 5000) < 200, count


if __name__ == "__main__":
    assert CHECKOUT not in Path(dp.__file__).resolve().parents, "this is the checkout's own copy"
    run_the_example()
    ask_the_service()
    print(f"The example and the service run from {Path(dp.__file__).parent}.")
