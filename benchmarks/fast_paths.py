"""What each fast path of a static conversion gains. One that gains under 3% is not worth its code.

    python benchmarks/fast_paths.py SAMPLES [--list FILE]

Two whole runs differ by more than that through noise. So for each sample, only the step that holds the fast path is
timed with it and without, and the difference is given as a share of the CPU time of all conversions. What `cut` gains
is told with its forms already known, as nearly all are after a batch's first samples. Keeping Dynamo
unloaded gains once in each worker, so that is timed in fresh processes.
"""

import argparse
import re
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from unittest.mock import patch

import torch
from torch.fx.node import map_arg

from graphnet_cli.batch import worker
from graphnet_cli.graph import meta
from graphnet_cli.graph.program import Program
from graphnet_cli.options import Options
from graphnet_cli.pipeline.convert import convert_sample
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.rules.resolved import check_rules
from graphnet_cli.sample import constraints, model_forms, records
from graphnet_cli.sample.discovery import SampleFinder
from graphnet_cli.sample.folder import CONSTRAINTS, INPUTS, MODEL, WEIGHTS, read_folder
from graphnet_cli.sample.model_reader import read_graph
from graphnet_cli.sample.sample import parse_sample
from graphnet_cli.torch_private import nodes


def infer_types(conversion):
    for program in (conversion.original.program, conversion.candidate.program):
        Program.of(program.typed.graph, program.arguments)


def read_model(conversion):
    read_graph(conversion.original.sample.folder.text(MODEL), MODEL)


def read_constraints(conversion):
    constraints.read_constraints(conversion.original.sample.folder.text(CONSTRAINTS), CONSTRAINTS)


def read_records(conversion):
    for file in (WEIGHTS, INPUTS):
        records.read_records(conversion.original.sample.folder.text(file), file)


def build_graphs(conversion):
    for program in (conversion.original.program, conversion.candidate.program):
        graph, copies = torch.fx.Graph(), {}
        for node in program.typed.graph.nodes:
            args, kwargs = map_arg((node.args, node.kwargs), copies.get)
            copies[node] = nodes.append_node(graph, node.op, node.target, args, kwargs, node.name, node.meta)


def create_node(graph, op, target, args, kwargs, name, meta):
    node = graph.create_node(op, target, args, kwargs, name)
    node.meta.update(meta)
    return node


def declines(*args):
    return None


# By step: the module and the name of each fast path, and what stands in for it.
FAST_PATHS = {
    infer_types: [(meta, name, declines) for name in ("_as_in_float32", "_at_small_sizes", "_on_no_images")],
    read_model: [(model_forms, "cut", declines)],
    read_constraints: [(constraints, "_without_fixed_shapes", str)],
    read_records: [(records, "_read_plain", declines)],
    build_graphs: [(nodes, "append_node", create_node), (nodes, "_KEPT_NAME", re.compile(""))],
}


# A worker's start and its first meta kernel, with or without the bypass of Dynamo's guards.
START = """
import sys, time, psutil
from graphnet_cli.batch import worker
if sys.argv[1] == "without":
    worker.keep_dynamo_unloaded = lambda: None
worker.warm_up()
print(time.process_time(), psutil.Process().memory_info().rss / 1e6)
"""


def start_of_a_worker(variant):
    """Return the least CPU seconds of three starts, and the megabytes then in use."""
    runs = (subprocess.check_output([sys.executable, "-c", START, variant], text=True) for _ in range(3))
    return min(tuple(map(float, printed.split())) for printed in runs)


def convert(path, rules):
    sample = parse_sample(read_folder(path))
    (conversion,) = convert_sample("", sample, ["bfloat16"], rules, Options(check="static"), torch.device("cpu"))
    conversion.files()
    return conversion


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--list", type=Path)
    options = parser.parse_args()
    rules = check_rules(load_rules("default"))
    seconds, effects = Counter(), defaultdict(dict)

    def timed(label, work, *args):
        with patch.object(meta, "_effects", effects[label]):  # each variant has to fill a cache of its own
            start = time.process_time()
            result = work(*args)
            seconds[label] += time.process_time() - start
        return result

    worker.warm_up()
    for entry in SampleFinder().discover([options.samples], options.list):
        with worker.inference_session():
            conversion = timed(convert, convert, entry.path, rules)
            for step, fast_paths in FAST_PATHS.items():
                timed(step, step, conversion)
                for module, name, stand_in in fast_paths:
                    with patch.object(module, name, stand_in):
                        timed(name, step, conversion)
    print(f"{'all conversions':24}{seconds[convert]:7.1f} s")
    for step, fast_paths in FAST_PATHS.items():
        for _, name, _ in fast_paths:
            gain = seconds[name] - seconds[step]
            print(f"{name:24}{gain:7.1f} s{gain / seconds[convert]:8.1%}")
    (quick, small), (slow, large) = start_of_a_worker("with"), start_of_a_worker("without")
    print(f"{'keep_dynamo_unloaded':24}{slow - quick:7.1f} s and {large - small:.0f} MB of each worker's {slow:.1f} s")


if __name__ == "__main__":
    main()
