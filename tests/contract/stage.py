"""What the tests of failure, change and history set up again and again."""

import subprocess
import sys
import textwrap
import threading
import time
import warnings

import workbench as wb


def data(place):
    return [token.data for token in place.query()]


def numbers(place):
    return [token.data["n"] for token in place.query()]


def put(model, place, *values):
    return model.add_place(place).put([{"n": n} for n in values])


def settle(model):
    """For a net that is meant to end with work blocked."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wb.WorkbenchWarning)
        return model.settle(timeout=30)


def until(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.005)
    return found


def mock(model, answer, name="test"):
    """Answer prompts with `answer(prompt)`. Gives the list of the prompts asked so far."""
    asked = []

    def reply(request):
        asked.append(request.prompt)
        return answer(request.prompt)

    model.use_llm(wb.MockLLM(reply, name=name))
    return asked


class Gate:
    """Keeps an action in flight until the test lets it end."""

    def __init__(self):
        self.reached, self._opened = threading.Event(), threading.Event()

    def __call__(self, result):
        self.reached.set()
        assert self._opened.wait(30)
        return result

    def wait(self):
        assert self.reached.wait(30)

    def open(self):
        self._opened.set()


def in_a_new_process(address, folder, code):
    """Run `code` with the model open as `m`. Gives the finished process."""
    script = folder / "notebook.py"
    opening = f"import workbench as wb\nm = wb.open(**{address!r})\n"
    script.write_text(opening + textwrap.dedent(code))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done
