"""A real browser, and made-up reports of any size. `benchmarks/page.py` uses them too."""

import os
import random
import shutil
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from graphnet_cli.diagnostics import CURES, Code, Finding, Location
from graphnet_cli.pipeline.profile import MOST_STRETCHES
from graphnet_cli.results import Compilation, Profile, Repair, Result, Verdict

BROWSER, DRIVER = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
_FLAGS = """--headless --window-size=1280,900 --no-first-run --disable-gpu --disable-quic --disable-sync
    --disable-background-networking --disable-component-update""".split()


@contextmanager
def chromium():
    """Start a headless Chromium. Selenium is given both paths, so it downloads nothing."""
    if not (BROWSER and DRIVER):
        raise FileNotFoundError("chromium and chromedriver must be on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = BROWSER
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in _FLAGS:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium's sandbox refuses to start as root
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as browser:
        yield browser


def visit(browser, page, view=""):
    browser.get("about:blank")
    browser.get(Path(page).resolve().as_uri() + view)
    wait_for(browser, "#samples:not([aria-busy])")


def wait_for(browser, selector):
    return WebDriverWait(browser, 30, poll_frequency=0.02).until(
        lambda _: browser.find_element("css selector", selector)
    )


def emulate(browser, width, scheme, height=900):
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def many_rows(count, failing=0.3):
    """Make up rows in two dtypes. Each has a full plot, of noisy figures that compress badly. A tenth are repaired."""
    chance = random.Random(0)
    for index in range(count):
        if index % 2 == 0:
            name = f"transformers-auto-model/user{chance.getrandbits(20):x}_model-{chance.getrandbits(40):x}-finetuned"
        row = _failure(name, chance) if chance.random() < failing else Result(name, "", Verdict.PASSED)
        if chance.random() < 0.1:
            reason = f"values reach {chance.uniform(7e4, 1e6):.3g}, and float16 ends at 65504"
            nodes = tuple(f"hidden_states_{at}" for at in sorted(chance.sample(range(400), chance.randint(1, 40))))
            row = replace(row, repairs=(Repair(reason, nodes),))
        size = chance.randrange(10**9)
        yield replace(
            row,
            dtype=("bfloat16", "float16")[index % 2],
            evidence="cpu",
            values="drawn",
            scale=1.0,
            error=chance.lognormvariate(-5, 1),
            flops=chance.randrange(10**11),
            low_flops=chance.uniform(0.9, 1),
            low_values=chance.uniform(0.9, 1),
            casts=chance.randrange(30),
            bytes=size,
            original_bytes=2 * size,
            seconds=chance.uniform(0.1, 20),
            profile=_profile(chance),
        )


def many_compiled_rows(count, compilers=("inductor", "openvino", "tvm", "hidet", "examples/ort.py:backend")):
    """Make up `count` rows for each compiler. The first compiler passes them all, and each later one fails more."""
    chance = random.Random(0)
    for eager in many_rows(count, failing=0):
        for at, name in enumerate(compilers):
            row = replace(eager, profile=None, repairs=())
            eager_seconds, speedup = chance.uniform(1e-4, 0.2), chance.lognormvariate(0, 0.6)
            found = Compilation(name, row.error, speedup, 4.0, f"{at + 1}.0", eager_seconds / speedup, eager_seconds)
            if chance.random() < at / 8:
                row, found = _compiler_failure(row, found, cause=int(chance.expovariate(0.7)))
            yield replace(row, compiler=found)


def _compiler_failure(row, found, cause):
    command = f"graphnet reduce half/{row.dtype}/{row.sample} --against samples --compiler {found.name} --out reduced"
    row = replace(row, verdict=Verdict.FAILED, commands=(command,), help=CURES[Code.COMPILER_CRASH])
    found = replace(found, cause=f"cause {cause}", in_float32=cause % 2 == 0)
    if cause == 1:
        message = "the compiled graph's error in output 0 is 0.3, and eager's is 0.004"
        return replace(row, code=Code.COMPILER_INACCURATE.value, message=message, error=0.3), found
    message = f"NotImplementedError: no lowering for operator_{cause} with operands of float32 and {row.dtype}"
    frames = "".join(f'  File "compiler/pass_{at}.py", line {7 * at}, in run\n    next(graph)\n' for at in range(30))
    found = replace(found, speedup=None, seconds=None, traceback=f"Traceback:\n{frames}{message}")
    return replace(row, code=Code.COMPILER_CRASH.value, message=message, error=None), found


def _failure(name, chance):
    op, layer = chance.choice(["linear", "matmul", "softmax", "layer_norm", "add", "pow"]), chance.randrange(48)
    weight = f"l_self_modules_encoder_modules_layer_modules_{layer}_modules_output_modules_dense_parameters"
    source = f"{op}_{chance.randrange(400)} = torch.{op}(x_{chance.randrange(400)}, {weight}_weight_, {weight}_bias_)"
    notes = tuple(
        f"it grows from {chance.random():.2g} to {chance.random():.2g} at line {chance.randrange(3000)} ({op})"
        for _ in range(3)
    )
    message = f"the relative error of output 0 is {chance.random():.2g}; the tolerance is 0.01"
    code = chance.choice([Code.INACCURATE, Code.NON_FINITE, Code.CRASH])
    place = Location(f"samples/{name}/model.py", chance.randrange(3000))
    return Result.of(name, "", Verdict.FAILED, Finding(code, message, place, op, source, notes))


def _profile(chance):
    def figures(power):
        return tuple(float(f"{chance.lognormvariate(power, 1):.2g}") for _ in range(MOST_STRETCHES))

    step = chance.randint(2, 100)
    lines = tuple(accumulate(step + chance.randrange(step) for _ in range(MOST_STRETCHES)))
    return Profile(step * MOST_STRETCHES, 0.01, 1e3, lines, figures(-6), figures(6))
